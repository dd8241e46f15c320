package statefulset

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// missingClaims returns the claims to create for a pod.
func (o observed) missingClaims(pod string) []*corev1.PersistentVolumeClaim {
	var missing []*corev1.PersistentVolumeClaim
	for _, template := range o.set.Spec.VolumeClaimTemplates {
		name := claimName(template.Name, pod)
		if o.claim(name) != nil {
			continue
		}
		template := template.DeepCopy()
		missing = append(missing, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: o.set.Namespace, Name: name,
				Labels: labels.Merge(template.Labels, o.set.Spec.Selector.MatchLabels), Annotations: template.Annotations,
				Finalizers: template.Finalizers, OwnerReferences: append(template.OwnerReferences, o.claimOwner(nil)...),
			},
			Spec: template.Spec,
		})
	}
	return missing
}

// doomedClaim explains why a pod that does not exist cannot have its claims yet, if it cannot.
// It would start on a claim that is deleted under it.
func (o observed) doomedClaim(pod string) string {
	for _, template := range o.set.Spec.VolumeClaimTemplates {
		claim := o.claim(claimName(template.Name, pod))
		if claim != nil && (claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, refersTo(podKind.Kind, pod))) {
			return fmt.Sprintf("Pod %s waits until its former claim %s has been deleted", pod, claim.Name)
		}
	}
	return ""
}

// reownedClaims returns those of a pod's claims whose owner must change, changed. The retention
// policy is nothing but these references: the garbage collector does the deleting.
func (o observed) reownedClaims(pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	var changed []*corev1.PersistentVolumeClaim
	for _, template := range o.set.Spec.VolumeClaimTemplates {
		claim := o.claim(claimName(template.Name, pod.Name))
		if claim == nil {
			continue
		}
		owners := slices.DeleteFunc(slices.Clone(claim.OwnerReferences), refersTo(kind.Kind, o.set.Name))
		owners = slices.DeleteFunc(owners, refersTo(podKind.Kind, pod.Name))
		// A claim that something else controls is not ours to have deleted.
		if !slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }) {
			owners = append(owners, o.claimOwner(pod)...)
		}
		if !equality.Semantic.DeepEqual(owners, claim.OwnerReferences) {
			claim = claim.DeepCopy()
			claim.OwnerReferences = owners
			changed = append(changed, claim)
		}
	}
	return changed
}

// claimOwner returns what a claim of pod goes with, if anything. pod is nil if it is still to be created.
func (o observed) claimOwner(pod *corev1.Pod) []metav1.OwnerReference {
	policy := ptr.Deref(o.set.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	switch {
	case policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && pod != nil && !o.wanted(pod):
		return []metav1.OwnerReference{*metav1.NewControllerRef(pod, podKind)}
	case policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		return []metav1.OwnerReference{*metav1.NewControllerRef(o.set, kind)}
	}
	return nil
}

func refersTo(kind, name string) func(metav1.OwnerReference) bool {
	return func(ref metav1.OwnerReference) bool { return ref.Kind == kind && ref.Name == name }
}
