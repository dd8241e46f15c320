package apps

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// Deployment rolls out versions of a template, as one ReplicaSet each.
func Deployment() *kinds.Kind {
	template := func(d *appsv1.Deployment) *corev1.PodTemplateSpec { return &d.Spec.Template }
	return kinds.Define(workloadNames("Deployment", "deploy"), kinds.Rules[*appsv1.Deployment]{
		Default: defaultDeployment,
		// Annotations count because they are copied to the ReplicaSets.
		Generation: func(d, old *appsv1.Deployment) bool {
			return !maps.Equal(d.Annotations, old.Annotations) || kinds.SpecChanged(d, old)
		},
		Validate: check.Rule(validateDeployment),
		Warn:     podspec.WorkloadWarnings(template, "spec", "template"),
		Status: &kinds.Part[*appsv1.Deployment]{
			Prepare:  func(d, old *appsv1.Deployment) { d.Labels = old.Labels },
			Validate: check.Rule(validateDeploymentStatus),
		},
		Scale: scale(func(d *appsv1.Deployment) (**int32, int32, *metav1.LabelSelector) {
			return &d.Spec.Replicas, d.Status.Replicas, d.Spec.Selector
		}),
		Columns: append(cell.Named(
			kinds.Text("Ready", "The pods that are ready, of those wanted.", func(d *appsv1.Deployment) string {
				return fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, ptr.Deref(d.Spec.Replicas, 0))
			}),
			cell.CountAsString("Up-to-date", "The pods of the newest template.", func(d *appsv1.Deployment) int { return int(d.Status.UpdatedReplicas) }),
			cell.CountAsString("Available", "The pods that have been ready for long enough.", func(d *appsv1.Deployment) int { return int(d.Status.AvailableReplicas) }),
		),
			podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide(),
			podspec.SelectorColumn(func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector }),
		),
	})
}

func defaultDeployment(d *appsv1.Deployment) {
	podspec.DefaultTemplate(&d.Spec.Template)
	check.Default(&d.Spec.Replicas, 1)
	check.Default(&d.Spec.RevisionHistoryLimit, defaultRevisionHistory)
	check.Default(&d.Spec.ProgressDeadlineSeconds, 600)
	s := &d.Spec.Strategy
	check.Fill(&s.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if s.Type == appsv1.RollingUpdateDeploymentStrategyType {
		check.Default(&s.RollingUpdate, appsv1.RollingUpdateDeployment{})
		check.Default(&s.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		check.Default(&s.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
}

func validateDeployment(root check.Field, d, old *appsv1.Deployment) {
	at, spec := root.Child("spec"), &d.Spec
	check.Optional(at.Child("replicas"), spec.Replicas, check.NonNegative)
	check.NonNegative(at.Child("minReadySeconds"), spec.MinReadySeconds)
	check.Optional(at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit, check.NonNegative)
	if at, deadline := at.Child("progressDeadlineSeconds"), spec.ProgressDeadlineSeconds; deadline != nil &&
		check.NonNegative(at, *deadline) && *deadline <= spec.MinReadySeconds {
		at.Invalid(*deadline, "must be more than minReadySeconds, %d, or every rollout would miss it", spec.MinReadySeconds)
	}
	if validatePods(at, spec.Selector, &spec.Template) {
		podspec.ValidateKeepsRunning(at.Child("template"), &spec.Template)
	}
	validateDeploymentStrategy(at.Child("strategy"), spec.Strategy)
	if old != nil {
		check.Immutable(at.Child("selector"), spec.Selector, old.Spec.Selector)
	}
}

func validateDeploymentStrategy(strategy check.Field, s appsv1.DeploymentStrategy) {
	at := strategy.Child("rollingUpdate")
	switch {
	case !check.Enum(strategy, s.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType):
	case s.Type == appsv1.RecreateDeploymentStrategyType:
		check.Absent(at, s.RollingUpdate != nil, "does not apply to the type Recreate; set it to null")
	case check.Required(at, s.RollingUpdate):
		unavailable := validateShareOfPods(at.Child("maxUnavailable"), s.RollingUpdate.MaxUnavailable)
		if validateAmount(at.Child("maxSurge"), s.RollingUpdate.MaxSurge) == 0 && unavailable == 0 {
			at.Child("maxUnavailable").Invalid(s.RollingUpdate.MaxUnavailable, noRoomToRoll)
		}
	}
}

const noRoomToRoll = "with maxSurge 0 too, no pod could ever be replaced"

func validateDeploymentStatus(root check.Field, d, old *appsv1.Deployment) {
	at, s := root.Child("status"), &d.Status
	podspec.ValidateReplicas(at, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas)
	podspec.ValidateShare(at.Child("updatedReplicas"), s.UpdatedReplicas, s.Replicas)
	check.NonNegative(at.Child("unavailableReplicas"), s.UnavailableReplicas)
	check.Optional(at.Child("terminatingReplicas"), s.TerminatingReplicas, check.NonNegative)
	validateCollisionCount(at, s.CollisionCount, old.Status.CollisionCount)
}
