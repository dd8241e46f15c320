package check

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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
