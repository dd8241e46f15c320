package check

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Default makes an optional field point to value, unless it is set.
func Default[T any](optional **T, value T) {
	if *optional == nil {
		*optional = new(value)
	}
}

// RoundResources rounds every amount up to thousandths, the finest that the API keeps. It is the
// default of every ResourceList.
func RoundResources(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, amount := range list {
			amount.RoundUp(resource.Milli)
			list[name] = amount
		}
	}
}

// KeepMetadata is the Prepare of a subresource through which labels, annotations, finalizers and
// owners cannot change.
func KeepMetadata[T metav1.Object](obj, old T) { metav1.ResetObjectMetaForStatus(obj, old) }

// NeverChanges is the Generation of a kind whose objects stay at generation 1.
func NeverChanges[T any](_, _ T) bool { return false }
