// Package policy holds the kinds of the policy group.
package policy

import (
	"strconv"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// PodDisruptionBudget limits how many pods of a set may be evicted at once.
func PodDisruptionBudget() *kinds.Kind {
	type budget = *policyv1.PodDisruptionBudget
	return kinds.Define(kinds.Names{
		GroupVersion: policyv1.SchemeGroupVersion, Kind: "PodDisruptionBudget", Plural: "poddisruptionbudgets",
		ShortNames: []string{"pdb"}, Namespaced: true,
	}, kinds.Rules[budget]{
		Traits:     kinds.Traits{ValidName: check.NameIsPathSegment, UpdateNeedsVersion: true, AnyFinalizer: true},
		Generation: kinds.SpecChanged[budget],
		Validate:   check.Rule(validate),
		Status:     &kinds.Part[budget]{Validate: check.Rule(validateStatus)},
		Columns: cell.Named(
			kinds.Text("Min Available", "The pods that must stay.", func(b budget) string { return cell.Or(b.Spec.MinAvailable, "N/A") }),
			kinds.Text("Max Unavailable", "The pods that may be missing.", func(b budget) string { return cell.Or(b.Spec.MaxUnavailable, "N/A") }),
			kinds.Count("Allowed Disruptions", "The pods that may be evicted now.", func(b budget) int32 { return b.Status.DisruptionsAllowed }),
		),
	})
}

func validate(root check.Field, b, _ *policyv1.PodDisruptionBudget) {
	spec := root.Child("spec")
	if b.Spec.MinAvailable != nil && b.Spec.MaxUnavailable != nil {
		spec.Invalid(field.OmitValueType{}, "takes minAvailable or maxUnavailable, not both")
	}
	check.Optional(spec.Child("minAvailable"), b.Spec.MinAvailable, validateShare)
	check.Optional(spec.Child("maxUnavailable"), b.Spec.MaxUnavailable, validateShare)
	check.LabelSelector(spec.Child("selector"), b.Spec.Selector)
	check.OptionalEnum(spec.Child("unhealthyPodEvictionPolicy"), b.Spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
}

func validateShare(at check.Field, share intstr.IntOrString) bool {
	if share.Type == intstr.Int {
		return check.NonNegative(at, share.IntVal)
	}
	digits, isPercent := strings.CutSuffix(share.StrVal, "%")
	percent, err := strconv.ParseUint(digits, 10, 64)
	valid := isPercent && err == nil && percent <= 100
	if !valid {
		at.Invalid(share.StrVal, "must be a number of pods, or a percentage from 0%% to 100%%")
	}
	return valid
}

func validateStatus(root check.Field, b, _ *policyv1.PodDisruptionBudget) {
	status := root.Child("status")
	check.Conditions(status.Child("conditions"), b.Status.Conditions)
	check.NonNegative(status.Child("disruptionsAllowed"), b.Status.DisruptionsAllowed)
	check.NonNegative(status.Child("currentHealthy"), b.Status.CurrentHealthy)
	check.NonNegative(status.Child("desiredHealthy"), b.Status.DesiredHealthy)
	check.NonNegative(status.Child("expectedPods"), b.Status.ExpectedPods)
}
