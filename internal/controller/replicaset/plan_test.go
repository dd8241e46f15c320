package replicaset

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func podsIn(n int, phase corev1.PodPhase, age time.Duration) []*corev1.Pod {
	return slices.Repeat([]*corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-age))},
		Status:     corev1.PodStatus{Phase: phase},
	}}, n)
}

func TestPlan(t *testing.T) {
	terminating := podsIn(2, corev1.PodRunning, 0)
	terminating[0].DeletionTimestamp = &metav1.Time{Time: now}
	for name, c := range map[string]struct {
		replicas       int32
		deleted        bool
		pods           []*corev1.Pod
		create, remove int
		wait           time.Duration
	}{
		"settled":                       {replicas: 2, pods: podsIn(2, corev1.PodPending, 0)},
		"too few":                       {replicas: 3, pods: podsIn(1, corev1.PodRunning, 0), create: 2},
		"too many":                      {replicas: 1, pods: podsIn(3, corev1.PodRunning, 0), remove: 2},
		"a burst at a time":             {replicas: 2_000_000_000, create: 500},
		"terminating pods are replaced": {replicas: 2, pods: terminating, create: 2},
		"a set that is being deleted":   {replicas: 2, deleted: true},
		"a few failures cost no time":   {replicas: 2, pods: podsIn(11, corev1.PodFailed, 0), create: 2},
		"more failures do":              {replicas: 2, pods: podsIn(12, corev1.PodFailed, 0), wait: 2 * time.Second},
		"the wait doubles":              {replicas: 2, pods: podsIn(14, corev1.PodFailed, 0), wait: 4 * time.Second},
		"the wait has a cap":            {replicas: 1, pods: podsIn(99, corev1.PodFailed, 0), wait: 256 * time.Second},
		"the wait ends":                 {replicas: 2, pods: podsIn(14, corev1.PodFailed, 4*time.Second), create: 2},
		"old failures are forgotten":    {replicas: 1, pods: append(podsIn(99, corev1.PodFailed, time.Hour), podsIn(1, corev1.PodFailed, 0)...), create: 1},
	} {
		rs := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: &c.replicas}}
		if c.deleted {
			rs.DeletionTimestamp = &metav1.Time{Time: now}
		}
		got := plan(rs, c.pods, func() map[string]int { return nil }, now)
		if wait := max(0, got.heldUntil.Sub(now)); got.create != c.create || len(got.remove) != c.remove || wait != c.wait {
			t.Errorf("%s: creates %d, removes %d, waits %v; want %d, %d, %v", name, got.create, len(got.remove), wait, c.create, c.remove, c.wait)
		}
	}
}

func TestALastingTroubleIsWrittenOnce(t *testing.T) {
	first := conditions(nil, trouble{"FailedCreate", "web-abc is refused"}, now)
	again := conditions(first, trouble{"FailedCreate", "web-xyz is refused"}, now.Add(time.Minute))
	if len(first) != 1 || !slices.Equal(first, again) {
		t.Errorf("first %v, then %v", first, again)
	}
	if left := conditions(again, trouble{}, now); len(left) != 0 {
		t.Errorf("the trouble is over, yet %v", left)
	}
}
