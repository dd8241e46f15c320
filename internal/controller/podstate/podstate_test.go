package podstate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func withReady(status corev1.ConditionStatus, since time.Time) *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
		{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(since)},
	}}}
}

func TestAvailable(t *testing.T) {
	for name, c := range map[string]struct {
		pod      *corev1.Pod
		minReady int32
		want     bool
	}{
		"no conditions":              {&corev1.Pod{}, 0, false},
		"long unready":               {withReady(corev1.ConditionFalse, now.Add(-time.Hour)), 10, false},
		"ready, by a clock ahead":    {withReady(corev1.ConditionTrue, now.Add(time.Hour)), 0, true},
		"ready, but not long enough": {withReady(corev1.ConditionTrue, now.Add(-9*time.Second)), 10, false},
		"ready just long enough":     {withReady(corev1.ConditionTrue, now.Add(-10*time.Second)), 10, true},
		"ready since nobody knows":   {withReady(corev1.ConditionTrue, time.Time{}), 10, false},
	} {
		if got := Available(c.pod, c.minReady, now); got != c.want {
			t.Errorf("%s: available = %t, want %t", name, got, c.want)
		}
	}
}

func TestNextAvailableIsTheEarliestStillToCome(t *testing.T) {
	pods := []*corev1.Pod{
		withReady(corev1.ConditionTrue, now.Add(-time.Hour)),
		withReady(corev1.ConditionTrue, now.Add(-2*time.Second)),
		withReady(corev1.ConditionTrue, now.Add(-7*time.Second)),
		withReady(corev1.ConditionFalse, now.Add(-9*time.Second)),
	}
	if got, want := NextAvailable(pods, 10, now), now.Add(3*time.Second); !got.Equal(want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := NextAvailable(pods, 1, now); !got.IsZero() {
		t.Errorf("every ready pod is available, yet got %v", got)
	}
}
