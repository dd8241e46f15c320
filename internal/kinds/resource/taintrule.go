package resource

import (
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// DeviceTaintRule taints the devices that it selects, without their driver's help.
func DeviceTaintRule() *kinds.Kind {
	type rule = *resourcev1.DeviceTaintRule
	return kinds.Define(names("DeviceTaintRule", "devicetaintrules", false), kinds.Rules[rule]{
		Traits:     kinds.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
		Default:    func(r rule) { defaultTaint(&r.Spec.Taint) },
		Prepare:    prepareTaintRule,
		Generation: kinds.SpecChanged[rule],
		Validate:   check.Rule(validateTaintRule),
		Warn:       check.KindNotActedOn[rule](unused),
		Status: &kinds.Part[rule]{Prepare: check.KeepMetadata[rule], Validate: check.Rule(func(root check.Field, r, _ rule) {
			check.MaxItems(root.Child("status", "conditions"), r.Status.Conditions, resourcev1.DeviceTaintRuleStatusMaxConditions)
			check.Conditions(root.Child("status", "conditions"), r.Status.Conditions)
		})},
		Columns: cell.Named(
			kinds.Text("Key", "The taint's key.", func(r rule) string { return r.Spec.Taint.Key }),
			kinds.Text("Value", "The taint's value.", func(r rule) string { return r.Spec.Taint.Value }),
			kinds.Text("Effect", "The taint's effect.", func(r rule) string { return string(r.Spec.Taint.Effect) }),
			kinds.Column[rule]{Name: "TimeAdded", Description: "The time since the taint took effect.",
				Cell: func(r rule, now time.Time) any { return kinds.Since(*r.Spec.Taint.TimeAdded, now) }},
		),
	})
}

func defaultTaint(taint *resourcev1.DeviceTaint) {
	check.Default(&taint.TimeAdded, metav1.Now().Rfc3339Copy())
}

// prepareTaintRule starts the clock of tolerations anew when the effect changes.
func prepareTaintRule(r, old *resourcev1.DeviceTaintRule) {
	if taint := &r.Spec.Taint; old != nil && taint.Effect != old.Spec.Taint.Effect && taint.TimeAdded.Equal(old.Spec.Taint.TimeAdded) {
		taint.TimeAdded = nil
		defaultTaint(taint)
	}
}

func validateTaintRule(root check.Field, r, _ *resourcev1.DeviceTaintRule) {
	validateTaint(root.Child("spec", "taint"), r.Spec.Taint)
	if at, selector := root.Child("spec", "deviceSelector"), r.Spec.DeviceSelector; selector != nil {
		check.Optional(at.Child("driver"), selector.Driver, validateDriver)
		check.Optional(at.Child("pool"), selector.Pool, validatePool)
		check.Optional(at.Child("device"), selector.Device, check.DNSLabel)
	}
}

func validateTaint(at check.Field, taint resourcev1.DeviceTaint) {
	check.QualifiedName(at.Child("key"), taint.Key)
	check.LabelValue(at.Child("value"), taint.Value)
	check.RequiredAs(at.Child("effect"), taint.Effect, validateEffect)
}

func validateEffect(at check.Field, effect resourcev1.DeviceTaintEffect) bool {
	return check.Enum(at, effect, resourcev1.DeviceTaintEffectNoExecute, resourcev1.DeviceTaintEffectNoSchedule, resourcev1.DeviceTaintEffectNone)
}
