package podcontrol

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

func TestOrderOfDeletion(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }
	flaws := []struct {
		name string
		add  func(*corev1.Pod)
	}{
		{"unbound", func(p *corev1.Pod) { p.Spec.NodeName = "" }},
		{"pending", func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending }},
		{"unknown", func(p *corev1.Pod) { p.Status.Phase = corev1.PodUnknown }},
		{"unready", func(p *corev1.Pod) { p.Status.Conditions = nil }},
		{"unavailable", func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(time.Second) }},
		{"cheap", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.PodDeletionCost: "-1"} }},
		{"crowded", func(p *corev1.Pod) { p.Spec.NodeName = "busy" }},
		{"lately ready", func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(time.Minute) }},
		{"restarted", func(p *corev1.Pod) { p.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}} }},
		{"sidecar restarted", func(p *corev1.Pod) {
			p.Spec.InitContainers = []corev1.Container{{Name: "proxy", RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)}}
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "proxy", RestartCount: 9}}
		}},
		{"young", func(p *corev1.Pod) { p.CreationTimestamp = ago(2 * time.Hour) }},
		{"flawless", func(*corev1.Pod) {}},
		{"dear", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.PodDeletionCost: "1"} }},
	}
	var pods []*corev1.Pod
	var want []string
	for i, flaw := range flaws {
		pod := &corev1.Pod{
			// The UIDs, which break ties, run against the expected order.
			ObjectMeta: metav1.ObjectMeta{Name: flaw.name, UID: types.UID(rune('z' - i)), CreationTimestamp: ago(100 * time.Hour)},
			Spec:       corev1.PodSpec{NodeName: "quiet"},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(time.Hour)}}},
		}
		flaw.add(pod)
		pods, want = append(pods, pod), append(want, flaw.name)
	}
	var got []string
	for _, pod := range (Order{Now: now, MinReadySeconds: 10, Crowding: map[string]int{"busy": 2, "quiet": 1}}).Cheapest(pods, len(pods)) {
		got = append(got, pod.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
