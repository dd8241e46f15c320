package podgc

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/nodestate"
)

// quarantine is how long a pod's node may be missing: a node that registers anew keeps its pods.
const quarantine = 40 * time.Second

// cause is why no node will ever end a pod.
type cause int

const (
	none cause = iota
	// nodeMissing counts only after the quarantine.
	nodeMissing
	neverScheduled
	nodeOutOfService
)

// stranded judges a pod by its node, which is nil if it has none or that does not exist.
func stranded(pod *corev1.Pod, node *corev1.Node) cause {
	deleted := pod.DeletionTimestamp != nil
	switch {
	case pod.Spec.NodeName == "" && deleted:
		return neverScheduled
	case pod.Spec.NodeName == "":
		return none
	case node == nil:
		return nodeMissing
	case deleted && outOfService(node):
		return nodeOutOfService
	default:
		return none
	}
}

// outOfService reports whether an administrator has vouched that a node which is not ready is off.
func outOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }) && !nodestate.Ready(node)
}

// surplus returns the finished pods beyond the number to keep: evicted ones first, then the oldest.
func surplus(finished []*corev1.Pod, keep int) []*corev1.Pod {
	rank := func(pod *corev1.Pod) int {
		if pod.Status.Reason == "Evicted" {
			return 0
		}
		return 1
	}
	sorted := slices.SortedStableFunc(slices.Values(finished), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return sorted[:max(len(sorted)-keep, 0)]
}
