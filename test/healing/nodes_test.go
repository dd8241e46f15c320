package healing_test

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/nodehealth"
	"github.com/proa-run/proa/internal/controller/noexecute"
	"github.com/proa-run/proa/internal/controller/podgc"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/node/simulated"
)

func silent(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

func untainted(node *corev1.Node) bool { return len(node.Spec.Taints) == 0 }

func evicting(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
}

func on(node string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }
}

// kill switches nodes off, and moves the clock until they count as silent. It may take two moves,
// since a last heartbeat can still be on its way.
func (w *world) kill(names ...string) {
	w.t.Helper()
	for _, name := range names {
		w.power(name, false)
	}
	var moved time.Time
	w.await("the nodes are Unknown", func() bool {
		if time.Since(moved) > 4*time.Second {
			moved = time.Now()
			w.clock.Advance(time.Minute)
		}
		return !slices.ContainsFunc(names, func(name string) bool { return !silent(w.node(name)) })
	})
}

// lowWater returns the fewest serving pods that there have been since it was called.
func (w *world) lowWater() func() int {
	var now, lowest atomic.Int64
	w.must(client.For[*corev1.Pod](w.local).Watch(w.t.Context(), client.Query{}, func(old, cur *corev1.Pod) {
		switch was, is := old != nil && serving(old), cur != nil && serving(cur); {
		case is && !was:
			now.Add(1)
		case was && !is:
			lowest.Store(min(lowest.Load(), now.Add(-1)))
		}
	}))
	lowest.Store(now.Load())
	return func() int { return int(lowest.Load()) }
}

func TestADrainKeepsToTheBudgetAndEndsWithTheApplicationWhole(t *testing.T) {
	w := start(t, 3)
	w.deploy(9)
	create(w, newBudget("web", 8))
	lowest, node := w.lowWater(), all[*corev1.Pod](w)[0].Spec.NodeName

	kubectl := &drain.Helper{
		Ctx: t.Context(), Client: w.api, GracePeriodSeconds: -1, Timeout: time.Minute,
		EvictErrorRetryDelay: 10 * time.Millisecond, Out: io.Discard, ErrOut: io.Discard,
	}
	w.must(drain.RunCordonOrUncordon(kubectl, w.node(node).DeepCopy(), true))
	w.must(drain.RunNodeDrain(kubectl, node))
	w.awaitWhole(9)
	if left := count(w, on(node)); left > 0 || lowest() != 8 {
		t.Errorf("%d pods are left on the node, and at worst %d served; want 0 and 8", left, lowest())
	}
}

func TestADeadNodeEndsWithTheApplicationWhole(t *testing.T) {
	w := start(t, 3)
	w.deploy(6)
	node := all[*corev1.Pod](w)[0].Spec.NodeName
	stranded := count(w, on(node))
	w.kill(node)
	w.await("its pods leave the Service", func() bool { return w.readyEndpoints() == 6-stranded && evicting(w.node(node)) })
	if n := count(w, podstate.Terminating); n > 0 {
		t.Fatalf("%d pods were evicted before their toleration ended", n)
	}
	w.clock.Advance(5 * time.Minute)
	w.awaitWhole(6)
	if n := count(w, podstate.Terminating); n != stranded {
		t.Errorf("%d pods were evicted, want the node's %d", n, stranded)
	}
	w.power(node, true)
	w.await("the node returns and ends its pods", func() bool { return untainted(w.node(node)) && len(all[*corev1.Pod](w)) == 6 })
}

func TestTrap23PodsAreReadyAgainWhenTheirNodeReturns(t *testing.T) {
	w := start(t, 2)
	w.deploy(4)
	pod := all[*corev1.Pod](w)[0]
	w.kill(pod.Spec.NodeName)
	w.await("the pod is not ready", func() bool { return !podstate.Ready(latest(w, pod)) && w.readyEndpoints() < 4 })
	w.power(pod.Spec.NodeName, true)
	w.awaitWhole(4)
	if now := latest(w, pod); now == nil || !serving(now) {
		t.Errorf("the pod was replaced, not recovered: %v", now)
	}
}

func TestALeapOfHoursEvictsNothingFromLivingNodes(t *testing.T) {
	w := start(t, 4)
	// This node is the witness: once it is Unknown, the others have been judged too.
	const witness = "simulated-4"
	edit(w, w.node(witness), "", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	w.deploy(6)
	before := all[*corev1.Pod](w)
	w.clock.Advance(3 * time.Hour)
	w.clock.Advance(3 * time.Hour)
	w.kill(witness)
	w.awaitWhole(6)
	for _, pod := range before {
		if now := latest(w, pod); now == nil || now.DeletionTimestamp != nil {
			t.Errorf("pod %s was evicted", pod.Name)
		}
	}
}

func TestARestartGivesGraceAndTolerationsAnew(t *testing.T) {
	w := start(t, 2, "node-lifecycle", "taint-eviction")
	stopHealth := w.run("node-lifecycle", nodehealth.Config{}.Start, nil)
	w.deploy(4)
	node := all[*corev1.Pod](w)[0].Spec.NodeName
	w.kill(node)
	w.await("the node is tainted", func() bool { return evicting(w.node(node)) })
	stopHealth()

	w.clock.Advance(time.Hour)
	w.run("node-lifecycle", nodehealth.Config{}.Start, nil)
	w.run("taint-eviction", noexecute.Start, nil)
	// This pod's eviction shows that the controller has looked at the node.
	witness := newPod("witness")
	witness.Spec.NodeName = node
	witness.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1))}}
	witness = create(w, witness)
	w.await("the witness is evicted", func() bool { return latest(w, witness).DeletionTimestamp != nil })
	if evicted, lost := count(w, podstate.Terminating), count(w, silent); evicted != 1 || lost != 1 {
		t.Fatalf("after the restart %d pods are evicted and %d nodes Unknown; want the witness and its node", evicted, lost)
	}
	w.clock.Advance(5 * time.Minute)
	w.awaitWhole(4)
}

func TestDeadNodesAreTaintedOneAtATime(t *testing.T) {
	w := start(t, 5)
	w.kill("simulated-1", "simulated-2")
	w.await("one is tainted", func() bool { return count(w, evicting) > 0 })
	w.clock.Advance(10 * time.Second)
	w.await("both are tainted", func() bool { return count(w, evicting) == 2 })
	added := func(name string) time.Time {
		taints := w.node(name).Spec.Taints
		return taints[slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })].TimeAdded.Time
	}
	if apart := added("simulated-1").Sub(added("simulated-2")).Abs(); apart < 10*time.Second {
		t.Errorf("by the cluster's clock they were tainted %s apart", apart)
	}
}

// These nodes have no agent, so no late heartbeat can make one of them outlive the others.
func TestWhenEveryNodeFallsSilentNoneIsEverTaintedForEviction(t *testing.T) {
	w := start(t, 0)
	for i := range 10 {
		create(w, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}})
	}
	w.await("the nodes take pods", func() bool { return count(w, untainted) == 10 })
	w.must(client.For[*corev1.Node](w.local).WatchEach(t.Context(), client.Query{}, func(node *corev1.Node) {
		if evicting(node) {
			t.Errorf("node %s has the taints %v", node.Name, node.Spec.Taints)
		}
	}))
	w.clock.Advance(time.Minute)
	w.await("all are Unknown and closed to new pods", func() bool { return count(w, silent) == 10 && count(w, untainted) == 0 })
}

func TestFinishedPodsBeyondTheLimitGoOldestFirst(t *testing.T) {
	w := start(t, 1, "pod-collector")
	running := create(w, newPod("running"))
	var finished []*corev1.Pod
	for _, name := range []string{"z", "y", "x"} {
		w.clock.Advance(time.Second)
		pod := newPod(name)
		pod.Annotations, pod.Spec.RestartPolicy = map[string]string{simulated.ExitCode: "0"}, corev1.RestartPolicyNever
		finished = append(finished, create(w, pod))
	}
	w.await("three pods finish", func() bool { return count(w, podstate.Terminal) == 3 })
	w.run("pod-collector", podgc.Config{KeepFinished: 1}.Start, nil)
	w.clock.Advance(20 * time.Second)
	w.await("two go", func() bool { return len(all[*corev1.Pod](w)) == 2 })
	if latest(w, running) == nil || latest(w, finished[2]) == nil {
		t.Error("the running pod and the newest must stay")
	}
}
