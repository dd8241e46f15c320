package healing_test

import (
	"slices"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/node/simulated"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// newAutoscaler aims at the default, 80% of the CPU that the Deployment "web" requests.
func newAutoscaler(name string) *autoscaler {
	return &autoscaler{ObjectMeta: named(name), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		MaxReplicas: 10, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
	}}
}

func (w *world) awaitReason(a *autoscaler, reason string) {
	w.t.Helper()
	w.await("the autoscaler says "+reason, func() bool {
		w.clock.Advance(nudge)
		return slices.ContainsFunc(latest(w, a).Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Reason == reason })
	})
}

// load makes every pod report the same use.
func (w *world) load(cpu string) {
	for _, pod := range all[*corev1.Pod](w) {
		edit(w, pod, "", func(pod *corev1.Pod) { pod.Annotations = map[string]string{simulated.CPU: cpu} })
	}
}

func TestAnAutoscalerFollowsLoadUpAtOnceAndDownAfterItsWindow(t *testing.T) {
	w := start(t, 2)
	deployment := newDeployment("web", 2)
	deployment.Spec.Template.Spec = podOfCPUs("web", 1).Spec
	deployment = create(w, deployment)
	w.await("two pods serve", func() bool { return count(w, serving) == 2 })
	w.load("1600m")
	a := create(w, newAutoscaler("web"))
	// The new pods use nothing, so that four are just right.
	w.await("four pods serve", func() bool { w.clock.Advance(nudge / 10); return count(w, serving) == 4 })
	w.awaitReason(a, "ReadyForNewScale")
	lastNeeded := latest(w, a).Status.LastScaleTime.Time

	w.load("100m")
	w.await("one pod serves", func() bool { w.clock.Advance(nudge); return count(w, serving) == 1 })
	w.await("the autoscaler reports it", func() bool { return latest(w, a).Status.DesiredReplicas == 1 })
	if waited := latest(w, a).Status.LastScaleTime.Sub(lastNeeded); waited < 5*time.Minute || *latest(w, deployment).Spec.Replicas != 1 {
		t.Errorf("by the cluster's clock it scaled down after %s", waited)
	}
}

func TestTwoAutoscalersOfOneTargetBothStandStill(t *testing.T) {
	w := start(t, 1)
	w.deploy(1)
	first, second := create(w, newAutoscaler("first")), create(w, newAutoscaler("second"))
	w.awaitReason(first, "AmbiguousSelector")
	w.awaitReason(second, "AmbiguousSelector")
	remove(w, second)
	// Its pods request no CPU, which is the next thing wrong.
	w.awaitReason(first, "FailedGetResourceMetric")
}
