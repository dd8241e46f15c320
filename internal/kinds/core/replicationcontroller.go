package core

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

type replicator = corev1.ReplicationController

// ReplicationController is the forerunner of the ReplicaSet.
func ReplicationController() *kinds.Kind {
	template := func(r *replicator) *corev1.PodTemplateSpec { return r.Spec.Template }
	wanted := func(r *replicator) int32 { return ptr.Deref(r.Spec.Replicas, 0) }
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ReplicationController", Plural: "replicationcontrollers",
		ShortNames: []string{"rc"}, Categories: []string{"all"}, Namespaced: true,
	}, kinds.Rules[*replicator]{
		Traits:     kinds.Traits{OrphanByDefault: true},
		Default:    defaultReplicator,
		Generation: kinds.SpecChanged[*replicator],
		Validate:   check.Rule(validateReplicator),
		Warn:       podspec.WorkloadWarnings(template, "spec", "template"),
		Status:     &kinds.Part[*replicator]{Validate: check.Rule(validateReplicatorStatus)},
		Scale: &kinds.Scale[*replicator]{
			Get: func(r *replicator) (int32, int32, string) {
				return wanted(r), r.Status.Replicas, labels.Set(r.Spec.Selector).String()
			},
			Set: func(r *replicator, replicas int32) { r.Spec.Replicas = &replicas },
		},
		Fields: map[string]func(*replicator) string{
			"status.replicas": func(r *replicator) string { return strconv.Itoa(int(r.Status.Replicas)) },
		},
		Columns: append(cell.Named(
			kinds.Count("Desired", "The pods that are wanted.", wanted),
			kinds.Count("Current", "The pods that exist.", func(r *replicator) int32 { return r.Status.Replicas }),
			kinds.Count("Ready", "The pods that are ready.", func(r *replicator) int32 { return r.Status.ReadyReplicas }),
		),
			podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide(),
			kinds.Text("Selector", "Which pods belong to the object.",
				func(r *replicator) string { return labels.FormatLabels(r.Spec.Selector) }).OnlyWide(),
		),
	})
}

func defaultReplicator(r *replicator) {
	check.Default(&r.Spec.Replicas, 1)
	template := r.Spec.Template
	if template == nil {
		return
	}
	podspec.DefaultTemplate(template)
	if len(r.Spec.Selector) == 0 {
		r.Spec.Selector = maps.Clone(template.Labels)
	}
	if len(r.Labels) == 0 {
		r.Labels = maps.Clone(template.Labels)
	}
}

func validateReplicator(root check.Field, r, _ *replicator) {
	at := root.Child("spec")
	check.Optional(at.Child("replicas"), r.Spec.Replicas, check.NonNegative)
	check.NonNegative(at.Child("minReadySeconds"), r.Spec.MinReadySeconds)
	if len(r.Spec.Selector) == 0 {
		at.Child("selector").Required("needs a selector, or labels in the template to make one of")
	}
	if at, template := at.Child("template"), r.Spec.Template; check.Required(at, template) {
		podspec.ValidateMatches(at, labels.SelectorFromValidatedSet(r.Spec.Selector), template)
		podspec.ValidateTemplate(at, template)
		podspec.ValidateKeepsRunning(at, template)
	}
}

func validateReplicatorStatus(root check.Field, r, _ *replicator) {
	at, s := root.Child("status"), &r.Status
	podspec.ValidateReplicas(at, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas)
	podspec.ValidateShare(at.Child("fullyLabeledReplicas"), s.FullyLabeledReplicas, s.Replicas)
}
