package model

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// MaxAmount is the most that a node counts as offering of one resource: 4 PiB. A larger request
// counts as just above it, so that sums and percentages cannot overflow.
const MaxAmount = 1 << 52

// Resources holds amounts: CPU in thousandths, all else in units.
type Resources struct {
	CPU, Memory int64
	other       []amount
}

type amount struct {
	name  corev1.ResourceName
	value int64
}

func resourcesOf(list corev1.ResourceList, limit int64) Resources {
	var r Resources
	for name, quantity := range list {
		scale, rough := resource.Scale(0), quantity.AsApproximateFloat64()
		if name == corev1.ResourceCPU {
			scale, rough = resource.Milli, rough*1000
		}
		if rough >= float64(limit) {
			r.add(name, limit)
		} else if rough > 0 {
			r.add(name, quantity.ScaledValue(scale))
		}
	}
	slices.SortFunc(r.other, func(a, b amount) int { return cmp.Compare(a.name, b.name) })
	return r
}

// Get returns the amount of one resource.
func (r *Resources) Get(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return r.CPU
	case corev1.ResourceMemory:
		return r.Memory
	}
	for i := range r.other {
		if r.other[i].name == name {
			return r.other[i].value
		}
	}
	return 0
}

// All yields the amounts that are not zero.
func (r *Resources) All() iter.Seq2[corev1.ResourceName, int64] {
	return func(yield func(corev1.ResourceName, int64) bool) {
		if r.CPU != 0 && !yield(corev1.ResourceCPU, r.CPU) || r.Memory != 0 && !yield(corev1.ResourceMemory, r.Memory) {
			return
		}
		for _, a := range r.other {
			if a.value != 0 && !yield(a.name, a.value) {
				return
			}
		}
	}
}

func (r *Resources) add(name corev1.ResourceName, value int64) {
	switch name {
	case corev1.ResourceCPU:
		r.CPU += value
	case corev1.ResourceMemory:
		r.Memory += value
	default:
		if i := slices.IndexFunc(r.other, func(a amount) bool { return a.name == name }); i >= 0 {
			r.other[i].value += value
		} else {
			r.other = append(r.other, amount{name, value})
		}
	}
}

func (r *Resources) shift(by *Resources, sign int64) {
	r.CPU += sign * by.CPU
	r.Memory += sign * by.Memory
	for _, a := range by.other {
		r.add(a.name, sign*a.value)
	}
}

func (r *Resources) equal(to *Resources) bool {
	return r.CPU == to.CPU && r.Memory == to.Memory && slices.Equal(r.other, to.other)
}

func (r Resources) clone() Resources {
	r.other = slices.Clone(r.other)
	return r
}
