// Package nodestate reads a node's status, so that every part means the same by its being ready and by its address.
package nodestate

import corev1 "k8s.io/api/core/v1"

// Condition returns the zero condition if the node has none of the type.
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// Ready reports whether the node says that it can run pods, and has not been given up since.
func Ready(node *corev1.Node) bool {
	return Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// InternalIP returns the first, or "".
func InternalIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
