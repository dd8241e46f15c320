package workloads_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/deployment"
	"github.com/proa-run/proa/internal/controller/ownership"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/replicaset"
)

// rollout is a Deployment under random moves, with the bounds that its pods are held to.
type rollout struct {
	*world
	d                  *appsv1.Deployment
	deployments, sets  *mortal
	witness            *witness
	surge, unavailable int32
	most, fewest       int32
}

func TestARolloutNeverPassesItsBounds(t *testing.T) {
	eachSeed(t, func(w *world, seed int) {
		r := startRollout(w, [seeds]int32{1, 0, 2, 3, 0, 1}[seed%seeds], [seeds]int32{0, 1, 1, 0, 3, 2}[seed%seeds])
		w.await("the first pods are available", func() bool { r.revive(); w.tend(); return len(w.list(serving)) == 6 })
		r.disturb(func() {})
		for range moves {
			r.move()
		}
		w.await("the rollout completes", func() bool {
			r.revive()
			w.tend()
			d, pods := latest(w, r.d), w.list(podstate.Active)
			return d.Status.ObservedGeneration == d.Generation && d.Status.AvailableReplicas == *d.Spec.Replicas && len(pods) == int(*d.Spec.Replicas) &&
				!slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return imageOf(pod.Spec) != imageOf(d.Spec.Template.Spec) })
		})
		r.witness.inStep(func() {})
		if sets := client.For[*appsv1.ReplicaSet](w.client).List(client.Query{}); len(sets) > 3 {
			w.Errorf("three templates have %d sets", len(sets))
		}
	})
}

func startRollout(w *world, surge, unavailable int32) *rollout {
	r := &rollout{world: w, surge: surge, unavailable: unavailable, most: 6 + surge}
	r.witness = w.witness(func(old, cur *corev1.Pod, all []*corev1.Pod) {
		if n := podstate.Count(all, podstate.Active); old == nil && n > r.most {
			w.Errorf("pod %s makes %d, but at most %d are allowed", cur.Name, n, r.most)
		}
		if n := podstate.Count(all, serving); givenUp(old, cur) && n < r.fewest {
			w.Errorf("deleting pod %s leaves %d available, but %d are needed", old.Name, n, r.fewest)
		}
	})
	r.d = create(w, &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{
		Replicas: ptr.To[int32](6), Selector: selectorOf("web"), Template: templateOf("web"),
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: ptr.To(intstr.FromInt32(surge)), MaxUnavailable: ptr.To(intstr.FromInt32(unavailable))}},
	}})
	r.deployments, r.sets = w.runMortal(deployment.Start), w.runMortal(replicaset.Start)
	return r
}

func (r *rollout) revive() {
	r.deployments.revive()
	r.sets.revive()
	// This ends every backoff.
	r.advance(time.Minute)
}

func (r *rollout) move() {
	r.revive()
	switch n := r.random.IntN(20); {
	case n < 3:
		image := r.someImage()
		edit(r.world, r.d, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
	case n < 4:
		r.scale(r.random.Int32N(9))
	case n < 6:
		r.disturb(func() { r.some(podstate.Active, r.harm) })
	case n < 8:
		r.disturb(r.tend)
	case n < 10:
		r.some(deleted, r.remove)
	default:
		r.some(waiting, r.makeReady)
		r.awaitSets()
	}
}

// disturb does something while no decision is in flight, and then sets the floor anew.
func (r *rollout) disturb(do func()) {
	r.deployments.stop()
	r.awaitSets()
	r.witness.inStep(func() { r.fewest = 0 })
	do()
	r.awaitSets()
	// Below the floor, a pod may become ready just as it is given up for not being so.
	r.witness.inStep(func() { r.fewest = min(*r.d.Spec.Replicas-r.unavailable, int32(len(r.list(serving)))) })
	r.deployments.restart()
}

// scale lifts the floor until the sets have followed, as scaling in proportion keeps to none.
func (r *rollout) scale(replicas int32) {
	r.disturb(func() {
		r.d = edit(r.world, r.d, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
		r.witness.inStep(func() { r.most = replicas + r.surge })
		r.deployments.restart()
		r.await("the sets follow the new size", func() bool {
			r.revive()
			return !r.anySet(func(rs *appsv1.ReplicaSet) bool {
				return *rs.Spec.Replicas > 0 && rs.Annotations["deployment.kubernetes.io/desired-replicas"] != strconv.Itoa(int(replicas))
			})
		})
		r.deployments.stop()
	})
}

func (r *rollout) awaitSets() {
	r.await("every set has its pods, and knows it", func() bool {
		r.sets.revive()
		r.advance(time.Minute)
		return !r.anySet(func(rs *appsv1.ReplicaSet) bool {
			pods := podstate.Filter(ownership.Controlled(r.pods, rs), podstate.Active)
			return rs.Status.ObservedGeneration != rs.Generation || len(pods) != int(*rs.Spec.Replicas) ||
				rs.Status.Replicas != *rs.Spec.Replicas || rs.Status.AvailableReplicas != podstate.Count(pods, serving)
		})
	})
}

func (r *rollout) anySet(test func(*appsv1.ReplicaSet) bool) bool {
	return slices.ContainsFunc(client.For[*appsv1.ReplicaSet](r.client).List(client.Query{}), test)
}
