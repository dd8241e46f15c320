package scheduling

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/scheduler"
)

// A backoff of a day shows that it is the change which wakes a pod.
const patient = "podInitialBackoffSeconds: 86400\npodMaxBackoffSeconds: 86400\n"

func TestAPodWakesForTheChangeThatHelpsIt(t *testing.T) {
	s := start(t, patient, pod("first", "3"))
	s.waits("first", "no nodes available")
	s.create(node("a", "4"))
	s.lands("first", "a")
	s.tells("first", "Scheduled", "Successfully assigned default/first to a")

	s.create(pod("second", "3"))
	s.waits("second", "0/1 nodes are available: 1 Insufficient cpu.")
	change(s, key("first"), "status", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })
	s.lands("second", "a")

	s.create(node("b", "4", func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k", Effect: "NoSchedule"}} }), pod("third", "3"))
	s.waits("third", "untolerated taint")
	change(s, key("third"), "", func(p *corev1.Pod) { p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: "k"}) })
	s.lands("third", "b")

	s.create(pod("follower", "0", func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: app("leader"), TopologyKey: corev1.LabelHostname}},
		}}
	}))
	s.waits("follower", "didn't match pod affinity rules")
	s.create(pod("leader", "0"))
	s.lands("follower", "a")
}

func TestAMessageFollowsTheNodesEvenIfNoneHelps(t *testing.T) {
	s := start(t, "", node("a", "1"), pod("large", "3"))
	s.waits("large", "0/1 nodes")
	s.create(node("b", "1"))
	s.eventually("the message counts two nodes", func() bool {
		s.clock.Advance(time.Second)
		return strings.Contains(s.pod("large").Status.Conditions[0].Message, "2 Insufficient cpu")
	})
}

func TestGatedPodsAndThoseOfOtherSchedulersAreLeftAlone(t *testing.T) {
	s := start(t, "", node("a", "4"), pod("foreign", "1", by("other")),
		pod("gated", "1", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "g"}} }), pod("plain", "1"))
	s.lands("plain", "a")
	if foreign, gated := s.pod("foreign"), s.pod("gated"); foreign.Spec.NodeName+gated.Spec.NodeName != "" || len(foreign.Status.Conditions) > 0 {
		t.Fatalf("they were touched: %v, %v", foreign.Status, gated.Status)
	}
	change(s, key("gated"), "", func(p *corev1.Pod) { p.Spec.SchedulingGates = nil })
	s.lands("gated", "a")
}

func TestFreedRoomGoesToTheMostImportantPod(t *testing.T) {
	polite := class("polite", 10)
	polite.PreemptionPolicy = new(corev1.PreemptNever)
	s := start(t, patient, polite, node("a", "1"), pod("resident", "1", on("a")))
	for i := range 20 {
		s.create(pod(fmt.Sprint("low-", i), "1"))
	}
	s.create(pod("high", "1", of("polite")))
	s.waits("low-19", "Insufficient cpu")
	s.waits("high", "preemptionPolicy is Never")
	s.remove("resident")
	s.lands("high", "a")
	s.remove("high")
	s.lands("low-0", "a")
}

func TestPreemptionTakesTheLeastAndHoldsTheNode(t *testing.T) {
	s := start(t, patient, class("low", 1), class("middle", 5), class("high", 10), node("a", "2"), node("b", "2"), node("c", "2"),
		pod("guarded", "2", on("a")), pod("middle", "2", on("b"), of("middle")), pod("small", "500m", on("c")), pod("victim", "1500m", on("c"), of("low")),
		&policyv1.PodDisruptionBudget{ObjectMeta: meta("guard"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: app("guarded")}})
	// The budget has reached the scheduler once this has been round.
	s.create(pod("probe", "0"))
	s.tells("probe", "Scheduled", "")
	s.create(pod("urgent", "1500m", of("high")))
	s.tells("victim", "Preempted", "by pod urgent on node c")
	s.eventually("c is nominated", func() bool { return s.pod("urgent").Status.NominatedNodeName == "c" })
	if victim := s.pod("victim"); victim.DeletionGracePeriodSeconds == nil || *victim.DeletionGracePeriodSeconds != 30 ||
		victim.Status.Conditions[len(victim.Status.Conditions)-1].Reason != corev1.PodReasonPreemptionByScheduler {
		t.Errorf("the victim is %v, %v", victim.ObjectMeta, victim.Status)
	}
	// Room that comes free on the node is not for others.
	s.remove("small")
	s.create(pod("sneak", "1"), pod("sliver", "500m"))
	s.waits("sneak", "Insufficient cpu")
	s.waits("sliver", "Insufficient cpu")
	s.remove("victim")
	s.lands("urgent", "c")
	s.lands("sliver", "c")
	for _, name := range []string{"guarded", "middle"} {
		if s.pod(name).DeletionTimestamp != nil {
			t.Errorf("%s was evicted too", name)
		}
	}
}

func TestNoNodeIsOvercommittedAcrossRestarts(t *testing.T) {
	t.Parallel()
	config := cluster.Config{DataDir: t.TempDir()}
	s := startWith(t, config, node("a", "50"), node("b", "50"))
	for round := range 4 {
		for i := range 40 {
			s.create(pod(fmt.Sprintf("p-%d-%d", round, i), "1"))
		}
		must(0, s.Stop())
		s = startWith(t, config)
	}
	s.fills(50, 160)
}

func TestNoNodeIsOvercommittedByASchedulerThatRestartsAlone(t *testing.T) {
	s := start(t, "", node("a", "50"), node("b", "50"))
	for i := range 160 {
		s.create(pod(fmt.Sprint("p-", i), "1", by(scheduler.DefaultName)))
	}
	stop := s.beside()
	s.eventually("a pod is bound", func() bool { return len(client.For[*corev1.Pod](s.client).List(client.OnNode("a"))) > 0 })
	stop()
	s.beside()
	s.fills(50, 160)
}

// fills waits until every pod has had its answer, and checks that both nodes are exactly full.
func (s *stage) fills(each, all int) {
	pods := client.For[*corev1.Pod](s.client)
	s.eventually("every pod is answered", func() bool {
		answered := pods.List(client.Query{Filter: func(obj client.Object) bool { return len(obj.(*corev1.Pod).Status.Conditions) > 0 }})
		return len(answered) == all && len(pods.List(client.OnNode(""))) <= all-2*each
	})
	if a, b := len(pods.List(client.OnNode("a"))), len(pods.List(client.OnNode("b"))); a != each || b != each {
		s.Errorf("the nodes have %d and %d pods", a, b)
	}
}

func TestMetricsBearUpstreamsNames(t *testing.T) {
	s := start(t, "", node("a", "4"), pod("fits", "1"), pod("large", "9"))
	s.tells("fits", "Scheduled", "")
	s.waits("large", "")
	response := must(must(rest.HTTPClientFor(s.RESTConfig())).Get(s.RESTConfig().Host + "/metrics")) //nolint:bodyclose // It cannot see through must.
	defer response.Body.Close()
	contains(t, string(must(io.ReadAll(response.Body))),
		`scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 1`, `scheduler_pending_pods{queue="unschedulable"} 1`,
		`scheduler_plugin_execution_duration_seconds_count{extension_point="Filter",plugin="NodeResourcesFit"}`, "scheduler_preemption_attempts_total",
		`proa_scheduler_node_requested_ratio{node="a",resource="cpu"} 0.25`)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
