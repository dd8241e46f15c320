package workloads_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/daemonset"
	"github.com/proa-run/proa/internal/controller/podstate"
)

// newDaemonSet runs on the nodes that have the label pool=in.
func newDaemonSet(name string) *appsv1.DaemonSet {
	template := templateOf(name)
	template.Spec.NodeSelector = map[string]string{"pool": "in"}
	template.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{ObjectMeta: named(name), Spec: appsv1.DaemonSetSpec{Selector: selectorOf(name), Template: template}}
}

func newNode(i int) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{"pool": "in"}}}
}

const daemonNodes = 6

// The controller keeps sums that it never recounts, so a single missed change would last.
func TestADaemonSetFollowsEveryChange(t *testing.T) {
	eachSeed(t, func(w *world, seed int) {
		ds, witness := startDaemons(w, int32(seed%2*2), func(_, _ *corev1.Pod, _ []*corev1.Pod) {})
		w.run(daemonset.Start, &tap{})
		for range 2 * moves {
			w.advance(time.Minute)
			switch n, image, node := w.random.IntN(20), w.someImage(), newNode(w.random.IntN(daemonNodes)); {
			case n < 1:
				edit(w, ds, func(ds *appsv1.DaemonSet) { ds.Spec.Template.Spec.Containers[0].Image = image })
			case n < 5:
				edit(w, node, func(node *corev1.Node) { node.Labels["pool"] = []string{"in", "in", "out"}[n%3] })
			case n < 8:
				w.some(podstate.Active, w.harm)
			default:
				w.some(deleted, w.remove)
				w.some(waiting, w.makeReady)
			}
		}
		awaitDaemons(w, ds, func() {})
		witness.inStep(func() {})
	})
}

func TestADaemonSetsRolloutNeverPassesItsBounds(t *testing.T) {
	eachSeed(t, func(w *world, seed int) {
		surge := int32(seed % 2 * 2)
		ds, witness := startDaemons(w, surge, func(old, cur *corev1.Pod, all []*corev1.Pod) {
			if n := podstate.Count(all, podstate.Active); n > daemonNodes+surge {
				w.Errorf("%d pods are active", n)
			}
			// The limit is 2 nodes, as surge or as unavailability.
			if n := podstate.Count(all, serving); givenUp(old, cur) && n < daemonNodes-2+surge {
				w.Errorf("deleting pod %s leaves %d available", old.Name, n)
			}
		})
		controller := w.runMortal(daemonset.Start)
		awaitDaemons(w, ds, controller.revive)
		for i := range 4 {
			edit(w, ds, func(ds *appsv1.DaemonSet) { ds.Spec.Template.Spec.Containers[0].Image = fmt.Sprint("next", i) })
			for range moves / 4 {
				controller.revive()
				w.some(deleted, w.remove)
				w.some(waiting, w.makeReady)
				witness.inStep(func() {})
			}
			awaitDaemons(w, ds, controller.revive)
		}
		witness.inStep(func() {})
	})
}

// startDaemons creates nodes and a DaemonSet, and checks that no node gets a pod too many.
func startDaemons(w *world, surge int32, check func(old, cur *corev1.Pod, all []*corev1.Pod)) (*appsv1.DaemonSet, *witness) {
	for i := range daemonNodes {
		create(w, newNode(i))
	}
	ds := newDaemonSet("agent")
	ds.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: ptr.To(intstr.FromInt32(surge)), MaxUnavailable: ptr.To(intstr.FromInt32(2 - surge))}
	return create(w, ds), w.witness(func(old, cur *corev1.Pod, all []*corev1.Pod) {
		if old == nil && slices.ContainsFunc(all, func(pod *corev1.Pod) bool {
			clash := surge == 0 && !podstate.Terminal(pod) || podstate.Active(pod) && imageOf(pod.Spec) == imageOf(cur.Spec)
			return pod != cur && nodeFor(pod) == nodeFor(cur) && clash
		}) {
			w.Errorf("pod %s is one too many on %s", cur.Name, nodeFor(cur))
		}
		check(old, cur, all)
	})
}

// awaitDaemons plays healthy nodes until each that should has one updated pod, and the status agrees.
func awaitDaemons(w *world, ds *appsv1.DaemonSet, meanwhile func()) {
	w.await("the DaemonSet converges", func() bool {
		meanwhile()
		w.advance(time.Minute)
		w.tend()
		ds := latest(w, ds)
		var want, got []string
		for _, node := range client.For[*corev1.Node](w.client).List(client.Query{}) {
			if node.Labels["pool"] == "in" {
				want = append(want, node.Name+" "+imageOf(ds.Spec.Template.Spec))
			}
		}
		for _, pod := range w.pods.List(client.Query{}) {
			got = append(got, pod.Spec.NodeName+" "+imageOf(pod.Spec))
		}
		slices.Sort(got)
		s, n := ds.Status, int32(len(want))
		return slices.Equal(got, want) && s.ObservedGeneration == ds.Generation && s.NumberMisscheduled == 0 &&
			[...]int32{s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.UpdatedNumberScheduled, s.NumberReady, s.NumberAvailable} == [...]int32{n, n, n, n, n}
	})
}
