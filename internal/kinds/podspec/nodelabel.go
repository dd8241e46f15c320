package podspec

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// StableNodeLabel returns the label that replaced a node's beta label, or "".
func StableNodeLabel(key string) string {
	switch key {
	case "beta.kubernetes.io/arch":
		return corev1.LabelArchStable
	case "beta.kubernetes.io/os":
		return corev1.LabelOSStable
	case "beta.kubernetes.io/instance-type":
		return corev1.LabelInstanceTypeStable
	case "failure-domain.beta.kubernetes.io/region":
		return corev1.LabelTopologyRegion
	case "failure-domain.beta.kubernetes.io/zone":
		return corev1.LabelTopologyZone
	}
	return ""
}

// WarnNodeLabel remarks on a node label that has been replaced.
func WarnNodeLabel(at check.Field, key string) {
	successor := StableNodeLabel(key)
	if key == "node-role.kubernetes.io/master" {
		successor = "node-role.kubernetes.io/control-plane"
	}
	if successor != "" {
		at.Warn("%s is deprecated; use %s", key, successor)
	}
}

// WarnNodeSelector remarks on the replaced labels in a selector, which may be nil.
func WarnNodeSelector(at check.Field, selector *corev1.NodeSelector) {
	if selector != nil {
		for at, term := range check.Items(at.Child("nodeSelectorTerms"), selector.NodeSelectorTerms) {
			warnNodeTerm(at, term)
		}
	}
}

func warnNodeTerm(at check.Field, term corev1.NodeSelectorTerm) {
	for at, expression := range check.Items(at.Child("matchExpressions"), term.MatchExpressions) {
		WarnNodeLabel(at.Child("key"), expression.Key)
	}
}
