package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// ReplicaSet keeps a number of equal pods running.
func ReplicaSet() *kinds.Kind {
	template := func(r *appsv1.ReplicaSet) *corev1.PodTemplateSpec { return &r.Spec.Template }
	return kinds.Define(workloadNames("ReplicaSet", "rs"), kinds.Rules[*appsv1.ReplicaSet]{
		Default: func(r *appsv1.ReplicaSet) {
			check.Default(&r.Spec.Replicas, 1)
			podspec.DefaultTemplate(&r.Spec.Template)
		},
		Generation: kinds.SpecChanged[*appsv1.ReplicaSet],
		Validate:   check.Rule(validateReplicaSet),
		Warn:       podspec.WorkloadWarnings(template, "spec", "template"),
		Status:     &kinds.Part[*appsv1.ReplicaSet]{Validate: check.Rule(validateReplicaSetStatus)},
		Scale: scale(func(r *appsv1.ReplicaSet) (**int32, int32, *metav1.LabelSelector) {
			return &r.Spec.Replicas, r.Status.Replicas, r.Spec.Selector
		}),
		Columns: append(cell.Named(
			kinds.Count("Desired", "The pods that are wanted.", func(r *appsv1.ReplicaSet) int32 { return ptr.Deref(r.Spec.Replicas, 0) }),
			kinds.Count("Current", "The pods that exist.", func(r *appsv1.ReplicaSet) int32 { return r.Status.Replicas }),
			kinds.Count("Ready", "The pods that are ready.", func(r *appsv1.ReplicaSet) int32 { return r.Status.ReadyReplicas }),
		),
			podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide(),
			podspec.SelectorColumn(func(r *appsv1.ReplicaSet) *metav1.LabelSelector { return r.Spec.Selector }),
		),
	})
}

func validateReplicaSet(root check.Field, r, old *appsv1.ReplicaSet) {
	at := root.Child("spec")
	check.Optional(at.Child("replicas"), r.Spec.Replicas, check.NonNegative)
	check.NonNegative(at.Child("minReadySeconds"), r.Spec.MinReadySeconds)
	if validatePods(at, r.Spec.Selector, &r.Spec.Template) {
		podspec.ValidateKeepsRunning(at.Child("template"), &r.Spec.Template)
	}
	if old != nil {
		check.Immutable(at.Child("selector"), r.Spec.Selector, old.Spec.Selector)
	}
}

func validateReplicaSetStatus(root check.Field, r, _ *appsv1.ReplicaSet) {
	at, s := root.Child("status"), &r.Status
	podspec.ValidateReplicas(at, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas)
	podspec.ValidateShare(at.Child("fullyLabeledReplicas"), s.FullyLabeledReplicas, s.Replicas)
	check.Optional(at.Child("terminatingReplicas"), s.TerminatingReplicas, check.NonNegative)
}
