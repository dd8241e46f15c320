package apps

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// DaemonSet keeps one pod running on each node.
func DaemonSet() *kinds.Kind {
	template := func(d *appsv1.DaemonSet) *corev1.PodTemplateSpec { return &d.Spec.Template }
	return kinds.Define(workloadNames("DaemonSet", "ds"), kinds.Rules[*appsv1.DaemonSet]{
		Default:    defaultDaemonSet,
		Prepare:    countDaemonTemplates,
		Generation: kinds.SpecChanged[*appsv1.DaemonSet],
		Validate:   check.Rule(validateDaemonSet),
		Warn:       podspec.WorkloadWarnings(template, "spec", "template"),
		Status:     &kinds.Part[*appsv1.DaemonSet]{Prepare: countDaemonTemplates, Validate: check.Rule(validateDaemonSetStatus)},
		Columns: append(cell.Named(
			kinds.Count("Desired", "The nodes that should run a pod.", func(d *appsv1.DaemonSet) int32 { return d.Status.DesiredNumberScheduled }),
			kinds.Count("Current", "Those of them that have one.", func(d *appsv1.DaemonSet) int32 { return d.Status.CurrentNumberScheduled }),
			kinds.Count("Ready", "The nodes whose pod is ready.", func(d *appsv1.DaemonSet) int32 { return d.Status.NumberReady }),
			kinds.Count("Up-to-date", "The nodes whose pod has the newest template.", func(d *appsv1.DaemonSet) int32 { return d.Status.UpdatedNumberScheduled }),
			kinds.Count("Available", "The nodes whose pod has been ready for long enough.", func(d *appsv1.DaemonSet) int32 { return d.Status.NumberAvailable }),
			kinds.Text("Node Selector", "The labels that the nodes must have.", func(d *appsv1.DaemonSet) string { return labels.FormatLabels(d.Spec.Template.Spec.NodeSelector) }),
		),
			podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide(),
			podspec.SelectorColumn(func(d *appsv1.DaemonSet) *metav1.LabelSelector { return d.Spec.Selector }),
		),
	})
}

func defaultDaemonSet(d *appsv1.DaemonSet) {
	podspec.DefaultTemplate(&d.Spec.Template)
	check.Default(&d.Spec.RevisionHistoryLimit, defaultRevisionHistory)
	s := &d.Spec.UpdateStrategy
	check.Fill(&s.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if s.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		check.Default(&s.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		check.Default(&s.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	if s.RollingUpdate != nil {
		check.Default(&s.RollingUpdate.MaxUnavailable, intstr.FromInt32(0))
		check.Default(&s.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

// countDaemonTemplates keeps the annotation that rises with each new template. Upstream's
// controller labels its pods with it.
func countDaemonTemplates(d, old *appsv1.DaemonSet) {
	const key = appsv1.DeprecatedTemplateGeneration
	count, _ := strconv.ParseInt(cmp.Or(old, d).Annotations[key], 10, 64)
	if old != nil && !check.Same(&d.Spec.Template, &old.Spec.Template) {
		count++
	}
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, strconv.FormatInt(max(count, 1), 10))
}

func validateDaemonSet(root check.Field, d, old *appsv1.DaemonSet) {
	at, spec := root.Child("spec"), &d.Spec
	check.NonNegative(at.Child("minReadySeconds"), spec.MinReadySeconds)
	check.Optional(at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit, check.NonNegative)
	validateSelector(at.Child("selector"), spec.Selector)
	podspec.ValidateSelects(at.Child("template"), spec.Selector, &spec.Template)
	podspec.ValidateTemplate(at.Child("template"), &spec.Template)
	podspec.ValidateKeepsRunning(at.Child("template"), &spec.Template)
	validateDaemonStrategy(at.Child("updateStrategy"), spec.UpdateStrategy)
	if old != nil {
		check.Immutable(at.Child("selector"), spec.Selector, old.Spec.Selector)
	}
}

func validateDaemonStrategy(at check.Field, s appsv1.DaemonSetUpdateStrategy) {
	check.Enum(at, s.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	at = at.Child("rollingUpdate")
	if s.Type != appsv1.RollingUpdateDaemonSetStrategyType || !check.Required(at, s.RollingUpdate) {
		return
	}
	unavailable := validateShareOfPods(at.Child("maxUnavailable"), s.RollingUpdate.MaxUnavailable)
	surge := validateShareOfPods(at.Child("maxSurge"), s.RollingUpdate.MaxSurge)
	if unavailable != 0 && surge != 0 {
		at.Child("maxSurge").Invalid(s.RollingUpdate.MaxSurge, "a node's pod is replaced either before or after it stops; set maxUnavailable to 0")
	} else if unavailable == 0 && surge == 0 {
		at.Child("maxUnavailable").Required(noRoomToRoll)
	}
}

func validateDaemonSetStatus(root check.Field, d, old *appsv1.DaemonSet) {
	at, s := root.Child("status"), &d.Status
	check.NonNegative(at.Child("observedGeneration"), s.ObservedGeneration)
	check.NonNegative(at.Child("currentNumberScheduled"), s.CurrentNumberScheduled)
	check.NonNegative(at.Child("desiredNumberScheduled"), s.DesiredNumberScheduled)
	check.NonNegative(at.Child("updatedNumberScheduled"), s.UpdatedNumberScheduled)
	check.NonNegative(at.Child("numberMisscheduled"), s.NumberMisscheduled)
	check.NonNegative(at.Child("numberReady"), s.NumberReady)
	check.NonNegative(at.Child("numberAvailable"), s.NumberAvailable)
	check.NonNegative(at.Child("numberUnavailable"), s.NumberUnavailable)
	validateCollisionCount(at, s.CollisionCount, old.Status.CollisionCount)
}
