// Package apps holds the kinds of the API group apps: the workloads that keep pods running, and
// the revisions that they keep of their templates.
package apps

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

const defaultRevisionHistory = 10

func workloadNames(kind, shortName string) kinds.Names {
	return kinds.Names{
		GroupVersion: appsv1.SchemeGroupVersion, Kind: kind, Plural: strings.ToLower(kind) + "s",
		ShortNames: []string{shortName}, Categories: []string{"all"}, Namespaced: true,
	}
}

// validateSelector checks a workload's selector, which may be nil.
func validateSelector(at check.Field, selector *metav1.LabelSelector) {
	check.LabelSelector(at, selector)
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		at.Invalid(selector, "an empty selector would take over every pod of the namespace")
	}
}

// validatePods checks the selector of a replicated workload and, if that can be read, the template.
func validatePods(spec check.Field, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) bool {
	check.Required(spec.Child("selector"), selector)
	validateSelector(spec.Child("selector"), selector)
	if !podspec.ValidateSelects(spec.Child("template"), selector, template) {
		spec.Child("selector").Invalid(selector, "cannot be read, so the template has not been checked")
		return false
	}
	podspec.ValidateTemplate(spec.Child("template"), template)
	return true
}

// scale returns the subresource of a workload. parts returns the places of what it shows.
func scale[T kinds.Object](parts func(T) (wanted **int32, observed int32, selector *metav1.LabelSelector)) *kinds.Scale[T] {
	return &kinds.Scale[T]{
		Get: func(obj T) (int32, int32, string) {
			wanted, observed, selector := parts(obj)
			text := ""
			if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
				text = parsed.String()
			}
			return ptr.Deref(*wanted, 0), observed, text
		},
		Set: func(obj T, replicas int32) {
			wanted, _, _ := parts(obj)
			*wanted = &replicas
		},
	}
}

// validateAmount checks a number of pods or a percentage of them, and returns its figure.
func validateAmount(at check.Field, amount *intstr.IntOrString) int {
	switch {
	case amount == nil:
		return 0
	case amount.Type == intstr.Int:
		check.NonNegative(at, amount.IntVal)
	case len(validation.IsValidPercent(amount.StrVal)) > 0:
		at.Invalid(amount.StrVal, `must be a number without quotes, or a percentage such as "25%%"`)
	default:
		percent, _ := strconv.Atoi(strings.TrimSuffix(amount.StrVal, "%"))
		return percent
	}
	return amount.IntValue()
}

// validateShareOfPods is [validateAmount] for an amount that cannot be more than all pods.
func validateShareOfPods(at check.Field, amount *intstr.IntOrString) int {
	figure := validateAmount(at, amount)
	if figure > 100 && strings.HasSuffix(amount.StrVal, "%") {
		at.Invalid(amount.StrVal, "cannot be more than 100%%")
	}
	return figure
}

func validateCollisionCount(status check.Field, count, old *int32) {
	at := status.Child("collisionCount")
	if check.Optional(at, count, check.NonNegative) && old != nil && (count == nil || *count < *old) {
		at.Invalid(ptr.Deref(count, 0), "can only rise, and it is %d", *old)
	}
}
