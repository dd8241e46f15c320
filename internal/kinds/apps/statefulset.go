package apps

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// StatefulSet keeps numbered pods running, each with its own name and storage.
func StatefulSet() *kinds.Kind {
	template := func(s *appsv1.StatefulSet) *corev1.PodTemplateSpec { return &s.Spec.Template }
	warnTemplate := podspec.WorkloadWarnings(template, "spec", "template")
	return kinds.Define(workloadNames("StatefulSet", "sts"), kinds.Rules[*appsv1.StatefulSet]{
		Traits:     kinds.Traits{ValidName: apivalidation.NameIsDNSLabel},
		Default:    defaultStatefulSet,
		Generation: kinds.SpecChanged[*appsv1.StatefulSet],
		Validate:   check.Rule(validateStatefulSet),
		Warn: func(s, old *appsv1.StatefulSet) []string {
			return append(warnTemplate(s, old), check.Warnings(func(root check.Field) { warnStatefulSet(root.Child("spec"), &s.Spec) })...)
		},
		Status: &kinds.Part[*appsv1.StatefulSet]{Validate: check.Rule(validateStatefulSetStatus)},
		Scale: scale(func(s *appsv1.StatefulSet) (**int32, int32, *metav1.LabelSelector) {
			return &s.Spec.Replicas, s.Status.Replicas, s.Spec.Selector
		}),
		Columns: append(cell.Named(
			kinds.Text("Ready", "The pods that are ready, of those wanted.", func(s *appsv1.StatefulSet) string {
				return fmt.Sprintf("%d/%d", s.Status.ReadyReplicas, ptr.Deref(s.Spec.Replicas, 0))
			}),
		), podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide()),
	})
}

func defaultStatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	podspec.DefaultTemplate(&spec.Template)
	check.Default(&spec.Replicas, 1)
	check.Default(&spec.RevisionHistoryLimit, defaultRevisionHistory)
	check.Fill(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	check.Default(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	check.Fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	check.Fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	s := &spec.UpdateStrategy
	if s.Type == "" {
		s.Type = appsv1.RollingUpdateStatefulSetStrategyType
		check.Default(&s.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if s.RollingUpdate != nil {
		check.Default(&s.RollingUpdate.Partition, 0)
	}
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		volume.DefaultClaim(claim)
	}
}

func validateStatefulSet(root check.Field, set, old *appsv1.StatefulSet) {
	at, spec := root.Child("spec"), &set.Spec
	check.Optional(at.Child("replicas"), spec.Replicas, check.NonNegative)
	check.NonNegative(at.Child("minReadySeconds"), spec.MinReadySeconds)
	if spec.Ordinals != nil {
		check.NonNegative(at.Child("ordinals", "start"), spec.Ordinals.Start)
	}
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		at.Child("podManagementPolicy").Invalid(policy, "must be OrderedReady or Parallel")
	}
	if at, policy := at.Child("persistentVolumeClaimRetentionPolicy"), spec.PersistentVolumeClaimRetentionPolicy; policy != nil {
		const retain, remove = appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		check.Enum(at.Child("whenDeleted"), policy.WhenDeleted, retain, remove)
		check.Enum(at.Child("whenScaled"), policy.WhenScaled, retain, remove)
	}
	validateStatefulStrategy(at.Child("updateStrategy"), spec.UpdateStrategy)
	validatePods(at, spec.Selector, statefulPod(spec))
	podspec.ValidateKeepsRunning(at.Child("template"), &spec.Template)
	if old != nil {
		validateStatefulSetChange(at, spec, &old.Spec)
		return
	}
	check.IfSet(at.Child("serviceName"), spec.ServiceName, check.DNSLabel)
	for at, claim := range check.Pointers(at.Child("volumeClaimTemplates"), spec.VolumeClaimTemplates) {
		volume.ValidateClaim(at.Child("spec"), &claim.Spec)
	}
}

// statefulPod returns the template as the controller completes it: it sets the host name, and
// puts a volume for each claim first, in place of one of the same name.
func statefulPod(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	t := spec.Template
	t.Spec.Hostname, t.Spec.Subdomain, t.Spec.Volumes = "", "", nil
	claimed := map[string]bool{}
	for i := range spec.VolumeClaimTemplates {
		if name := spec.VolumeClaimTemplates[i].Name; !claimed[name] {
			claimed[name] = true
			t.Spec.Volumes = append(t.Spec.Volumes, corev1.Volume{Name: name,
				VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
		}
	}
	for _, v := range spec.Template.Spec.Volumes {
		if !claimed[v.Name] {
			t.Spec.Volumes = append(t.Spec.Volumes, v)
		}
	}
	return &t
}

func validateStatefulStrategy(strategy check.Field, s appsv1.StatefulSetUpdateStrategy) {
	at := strategy.Child("rollingUpdate")
	switch {
	case s.Type != appsv1.RollingUpdateStatefulSetStrategyType && s.Type != appsv1.OnDeleteStatefulSetStrategyType:
		strategy.Invalid(s.Type, "the type must be RollingUpdate or OnDelete")
	case s.RollingUpdate == nil:
	case s.Type == appsv1.OnDeleteStatefulSetStrategyType:
		at.Invalid(s.RollingUpdate, "does not apply to the type OnDelete; set it to null")
	default:
		check.Optional(at.Child("partition"), s.RollingUpdate.Partition, check.NonNegative)
		if amount := s.RollingUpdate.MaxUnavailable; amount != nil && validateShareOfPods(at.Child("maxUnavailable"), amount) == 0 {
			at.Child("maxUnavailable").Invalid(amount, "with 0, no pod could ever be replaced")
		}
	}
}

func validateStatefulSetChange(at check.Field, spec, old *appsv1.StatefulSetSpec) {
	fixed := func(s *appsv1.StatefulSetSpec) *appsv1.StatefulSetSpec {
		return &appsv1.StatefulSetSpec{Selector: s.Selector, ServiceName: s.ServiceName,
			PodManagementPolicy: s.PodManagementPolicy, VolumeClaimTemplates: s.VolumeClaimTemplates}
	}
	if changed := check.Changed(fixed(spec), fixed(old)); changed != "" {
		at.Forbidden("%s cannot change; to keep the pods, delete the set with --cascade=orphan and create it again", changed)
	}
}

func warnStatefulSet(at check.Field, spec *appsv1.StatefulSetSpec) {
	if ptr.Deref(spec.RevisionHistoryLimit, 0) < 0 {
		at.Child("revisionHistoryLimit").Warn("a negative limit keeps every revision")
	}
	for at, claim := range check.Pointers(at.Child("volumeClaimTemplates"), spec.VolumeClaimTemplates) {
		volume.WarnClaim(at.Child("spec"), &claim.Spec)
	}
}

func validateStatefulSetStatus(root check.Field, set, old *appsv1.StatefulSet) {
	at, s := root.Child("status"), &set.Status
	podspec.ValidateReplicas(at, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas)
	podspec.ValidateShare(at.Child("currentReplicas"), s.CurrentReplicas, s.Replicas)
	podspec.ValidateShare(at.Child("updatedReplicas"), s.UpdatedReplicas, s.Replicas)
	validateCollisionCount(at, s.CollisionCount, old.Status.CollisionCount)
}
