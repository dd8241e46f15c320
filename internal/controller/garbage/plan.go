package garbage

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// fate is what has become of an owner.
type fate int

const (
	// alive includes an owner that is being deleted, unless it waits for its dependents.
	alive fate = iota
	// waiting is an owner that is being deleted in the foreground.
	waiting
	gone
)

// step is what to do with a dependent. The zero step leaves it alone.
type step struct {
	// forget lists the owners whose references it loses.
	forget []types.UID
	// unblock stops it from holding up its owners.
	unblock bool
	// delete is the policy with which it is deleted.
	delete metav1.DeletionPropagation
}

// plan decides about obj, given the fate of each of its owners, in the order of its references.
// It never deletes an object that has a living owner. dependents lists what obj itself owns.
func plan(obj metav1.Object, fates []fate, dependents func() []metav1.Object) step {
	switch {
	case len(fates) == 0 || obj.GetDeletionTimestamp() != nil:
		return step{}
	case slices.Contains(fates, alive):
		var s step
		for i, ref := range obj.GetOwnerReferences() {
			if fates[i] != alive {
				s.forget = append(s.forget, ref.UID)
			}
		}
		return s
	}
	if slices.Contains(fates, waiting) {
		if owned := dependents(); len(owned) > 0 {
			// A dependent that already waits may be waiting for obj, through a cycle of owners.
			return step{delete: metav1.DeletePropagationForeground, unblock: slices.ContainsFunc(owned, waits)}
		}
	}
	switch finalizers := obj.GetFinalizers(); {
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		return step{delete: metav1.DeletePropagationOrphan}
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		return step{delete: metav1.DeletePropagationForeground}
	default:
		return step{delete: metav1.DeletePropagationBackground}
	}
}

// fateOf judges a reference by the object that now has the owner's name, or nil.
func fateOf(ref metav1.OwnerReference, named metav1.Object) fate {
	switch {
	case named == nil || named.GetUID() != ref.UID:
		return gone
	case waits(named):
		return waiting
	default:
		return alive
	}
}

// waits reports whether obj is deleted once its dependents are.
func waits(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerDeleteDependents)
}

// orphans reports whether obj is deleted once its dependents no longer refer to it.
func orphans(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// blocks reports whether a waiting owner must wait for dependent.
func blocks(dependent metav1.Object, owner types.UID) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.UID == owner && ptr.Deref(ref.BlockOwnerDeletion, false)
	})
}

// editOwners makes the step's changes to the references of obj, which must be a copy.
func (s step) editOwners(obj metav1.Object) {
	refs := slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return slices.Contains(s.forget, ref.UID)
	})
	for i := range refs {
		if s.unblock && refs[i].BlockOwnerDeletion != nil {
			refs[i].BlockOwnerDeletion = new(false)
		}
	}
	if len(refs) == 0 {
		refs = nil
	}
	obj.SetOwnerReferences(refs)
}
