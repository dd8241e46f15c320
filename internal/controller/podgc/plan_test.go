package podgc

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestStranded(t *testing.T) {
	node := func(ready corev1.ConditionStatus, taint string) *corev1.Node {
		return &corev1.Node{
			Spec:   corev1.NodeSpec{Taints: []corev1.Taint{{Key: taint}}},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
		}
	}
	deleted := &metav1.Time{}
	for name, c := range map[string]struct {
		nodeName string
		deleted  *metav1.Time
		node     *corev1.Node
		want     cause
	}{
		"waits for a node":               {},
		"deleted while it waited":        {deleted: deleted, want: neverScheduled},
		"its node is missing":            {nodeName: "n", want: nodeMissing},
		"deleted on a silent node":       {"n", deleted, node("Unknown", corev1.TaintNodeUnreachable), none},
		"deleted on a node that is off":  {"n", deleted, node("Unknown", corev1.TaintNodeOutOfService), nodeOutOfService},
		"tolerates a node that is off":   {"n", nil, node("Unknown", corev1.TaintNodeOutOfService), none},
		"said to be off, but it's ready": {"n", deleted, node("True", corev1.TaintNodeOutOfService), none},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: c.deleted}, Spec: corev1.PodSpec{NodeName: c.nodeName}}
		if got := stranded(pod, c.node); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestSurplusIsTheEvictedAndThenTheOldest(t *testing.T) {
	pod := func(created int64, reason string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(created, 0)}, Status: corev1.PodStatus{Reason: reason}}
	}
	pods := []*corev1.Pod{pod(2, ""), pod(1, ""), pod(4, "Evicted"), pod(3, "")}
	if got := surplus(pods, 2); !slices.Equal(got, []*corev1.Pod{pods[2], pods[1]}) {
		t.Errorf("got %v", got)
	}
	if got := surplus(pods, 5); len(got) > 0 {
		t.Errorf("below the limit, got %v", got)
	}
}
