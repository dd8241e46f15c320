package workloads_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/statefulset"
)

func newStatefulSet(name string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: named(name), Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: selectorOf(name), Template: templateOf(name),
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}}},
	}}
}

func ordinalOf(pod *corev1.Pod) int32 {
	n, _ := strconv.ParseInt(pod.Labels[appsv1.PodIndexLabel], 10, 32)
	return int32(n)
}

// checkIdentity holds one change to a StatefulSet's promises. A pod that is not steady may
// be going by the test's own hand, or have become ready just as it was given up for not being so.
func checkIdentity(w *world, set *appsv1.StatefulSet, steady []*corev1.Pod, old, cur *corev1.Pod, all []*corev1.Pod) {
	servingBelow := func(end int32) int32 {
		return podstate.Count(all, func(pod *corev1.Pod) bool { return serving(pod) && ordinalOf(pod) < end })
	}
	switch replicas := *set.Spec.Replicas; {
	case old == nil:
		claim := func(pod *corev1.Pod) string { return pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName }
		if slices.ContainsFunc(all, func(pod *corev1.Pod) bool {
			return pod != cur && (ordinalOf(pod) == ordinalOf(cur) || pod.Spec.Hostname == cur.Spec.Hostname || claim(pod) == claim(cur))
		}) {
			w.Errorf("pod %s shares its identity with another", cur.Name)
		}
		if latest(w, &corev1.PersistentVolumeClaim{ObjectMeta: named(claim(cur))}) == nil {
			w.Errorf("pod %s has no claim", cur.Name)
		}
		if set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement && servingBelow(ordinalOf(cur)) != ordinalOf(cur) {
			w.Errorf("pod %s did not wait for those before it", cur.Name)
		}
	case cur == nil && old.Spec.NodeName != "" && podstate.Active(old):
		w.Errorf("pod %s gave up its name while it may still run", old.Name)
	case givenUp(old, cur) && slices.Contains(steady, old) && ordinalOf(old) < replicas && servingBelow(replicas) < replicas-1:
		w.Errorf("pod %s was taken down while another was down", old.Name)
	}
}

func TestAStatefulSetNeverHasTwoPodsOfOneIdentity(t *testing.T) {
	eachSeed(t, func(w *world, seed int) {
		set := newStatefulSet("db", 4)
		var steady []*corev1.Pod
		if seed%2 == 1 {
			set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}
		set = create(w, set)
		witness := w.witness(func(old, cur *corev1.Pod, all []*corev1.Pod) { checkIdentity(w, set, steady, old, cur, all) })
		controller := w.runMortal(statefulset.Start)
		disturb := func(do func()) {
			controller.without(func() {
				witness.inStep(func() { steady = nil })
				do()
				witness.inStep(func() { set, steady = latest(w, set), w.list(serving) })
			})
		}
		for range 2 * moves {
			controller.revive()
			w.advance(time.Minute)
			switch n, image, replicas := w.random.IntN(30), w.someImage(), ptr.To(w.random.Int32N(6)); {
			case n < 2:
				disturb(func() {
					edit(w, set, func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Image = image })
				})
			case n < 3:
				disturb(func() { edit(w, set, func(set *appsv1.StatefulSet) { set.Spec.Replicas = replicas }) })
			case n < 5:
				disturb(func() { w.some(podstate.Active, w.harm) })
			default:
				w.some(deleted, w.remove)
				w.some(waiting, w.makeReady)
				witness.inStep(func() {})
			}
		}
		w.await("the set converges", func() bool {
			controller.revive()
			w.advance(time.Minute)
			w.tend()
			set := latest(w, set)
			status, replicas := set.Status, *set.Spec.Replicas
			return status.ObservedGeneration == set.Generation && status.CurrentRevision == status.UpdateRevision && status.Replicas == replicas &&
				len(w.list(func(pod *corev1.Pod) bool {
					return serving(pod) && imageOf(pod.Spec) == imageOf(set.Spec.Template.Spec)
				})) == int(replicas)
		})
		witness.inStep(func() {})
	})
}
