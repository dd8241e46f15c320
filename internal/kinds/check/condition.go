package check

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
)

// Conditions checks a list of standard status conditions. apimachinery's own check has moved some
// of these errors to other paths and types than those that clients know.
func Conditions(list Field, conditions []metav1.Condition) bool {
	return list.Passes(func() {
		seen := Seen[string]{}
		for at, c := range Items(list, conditions) {
			seen.Unique(at.Child("type"), c.Type)
			QualifiedName(at.Child("type"), c.Type)
			Enum(at.Child("status"), c.Status, metav1.ConditionFalse, metav1.ConditionTrue, metav1.ConditionUnknown)
			NonNegative(at.Child("observedGeneration"), c.ObservedGeneration)
			Required(at.Child("lastTransitionTime"), !c.LastTransitionTime.IsZero())
			if reason := at.Child("reason"); Required(reason, c.Reason) {
				reason.Problems(c.Reason, metavalidation.IsValidConditionReason(c.Reason))
				MaxLength(reason, c.Reason, 1<<10)
			}
			MaxLength(at.Child("message"), c.Message, 32<<10)
		}
	})
}
