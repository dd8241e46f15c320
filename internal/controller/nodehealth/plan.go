package nodehealth

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/nodestate"
)

// symptoms are the states of conditions that keep new pods off a node, each with its taint.
var symptoms = []struct {
	condition corev1.NodeConditionType
	status    corev1.ConditionStatus
	taint     string
}{
	{corev1.NodeReady, corev1.ConditionFalse, corev1.TaintNodeNotReady},
	{corev1.NodeReady, corev1.ConditionUnknown, corev1.TaintNodeUnreachable},
	{corev1.NodeMemoryPressure, corev1.ConditionTrue, corev1.TaintNodeMemoryPressure},
	{corev1.NodeDiskPressure, corev1.ConditionTrue, corev1.TaintNodeDiskPressure},
	{corev1.NodePIDPressure, corev1.ConditionTrue, corev1.TaintNodePIDPressure},
	{corev1.NodeNetworkUnavailable, corev1.ConditionTrue, corev1.TaintNodeNetworkUnavailable},
}

// evictingTaints maps the states of the Ready condition to the taints that drive pods off a node.
var evictingTaints = map[corev1.ConditionStatus]string{
	corev1.ConditionFalse:   corev1.TaintNodeNotReady,
	corev1.ConditionUnknown: corev1.TaintNodeUnreachable,
}

// readiness is empty for a node that has never reported.
func readiness(node *corev1.Node) corev1.ConditionStatus {
	return nodestate.Condition(node, corev1.NodeReady).Status
}

// ailing reports whether the node is known not to be ready.
func ailing(node *corev1.Node) bool { return evictingTaints[readiness(node)] != "" }

// evicts reports whether t is one of this controller's NoExecute taints.
func evicts(t corev1.Taint) bool {
	return t.Effect == corev1.TaintEffectNoExecute && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
}

// markSilent returns a copy of node in which all that its agent reports is Unknown.
func markSilent(node *corev1.Node, grace time.Duration, now time.Time) *corev1.Node {
	node = node.DeepCopy()
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		unknown := corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now),
			LastHeartbeatTime: node.CreationTimestamp,
			Reason:            "NodeStatusNeverUpdated", Message: "The node's agent has never reported",
		}
		conditions := node.Status.Conditions
		switch i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); {
		case i < 0:
			node.Status.Conditions = append(conditions, unknown)
		case conditions[i].Status != corev1.ConditionUnknown:
			unknown.LastHeartbeatTime = conditions[i].LastHeartbeatTime
			unknown.Reason, unknown.Message = "NodeStatusUnknown", fmt.Sprintf("The node's agent sent no heartbeat for %s", grace)
			conditions[i] = unknown
		}
	}
	return node
}

// planTaints returns the taints that node should have. Those of others, and those that are already
// right, stay as they are. evict allows a NoExecute taint if the node is ailing.
func planTaints(node *corev1.Node, evict bool, now time.Time) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	set := func(key string, effect corev1.TaintEffect, wanted bool) {
		same := func(t corev1.Taint) bool { return t.Key == key && t.Effect == effect }
		if !wanted {
			taints = slices.DeleteFunc(taints, same)
		} else if !slices.ContainsFunc(taints, same) {
			taints = append(taints, corev1.Taint{Key: key, Effect: effect, TimeAdded: new(metav1.NewTime(now))})
		}
	}
	for _, s := range symptoms {
		set(s.taint, corev1.TaintEffectNoSchedule, nodestate.Condition(node, s.condition).Status == s.status)
	}
	set(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable)
	for status, key := range evictingTaints {
		set(key, corev1.TaintEffectNoExecute, evict && readiness(node) == status)
	}
	return taints
}
