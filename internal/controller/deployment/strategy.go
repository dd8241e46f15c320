package deployment

import (
	"cmp"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// bounds returns the most pods that a Deployment may have, and the fewest that must be available.
func bounds(d *appsv1.Deployment) (most, fewest int32) {
	replicas, limits := int(*d.Spec.Replicas), d.Spec.Strategy.RollingUpdate
	if limits == nil || replicas == 0 {
		return int32(replicas), int32(replicas)
	}
	// Validation lets only numbers and percentages through.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, replicas, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(limits.MaxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 {
		// A percentage rounded down to nothing, and the rollout could never move.
		unavailable = 1
	}
	return int32(min(replicas+surge, math.MaxInt32)), int32(max(0, replicas-unavailable))
}

// recreate empties the old sets, and fills the new one once their last pod has stopped.
func (r rollout) recreate() sizes {
	targets := sizes{}
	for _, rs := range r.old {
		if occupied(rs) {
			targets[rs] = 0
		}
	}
	if len(targets) == 0 {
		targets[r.fresh] = *r.d.Spec.Replicas
	}
	return targets
}

// roll grows the new set into the room that maxSurge leaves, or else shrinks the old ones.
func (r rollout) roll() sizes {
	if slices.ContainsFunc(r.all, lagging) {
		return nil
	}
	room, _ := bounds(r.d)
	for _, rs := range r.all {
		room -= max(size(rs), rs.Status.Replicas)
	}
	if target := min(size(r.fresh)+max(0, room), *r.d.Spec.Replicas); r.fresh == nil || target != size(r.fresh) {
		return sizes{r.fresh: target}
	}
	return r.shrinkOld()
}

// shrinkOld gives up old pods, oldest set first: those that are not available, and then as many
// available ones as maxUnavailable allows.
func (r rollout) shrinkOld() sizes {
	_, fewest := bounds(r.d)
	// budget takes every old pod for available. A pod that is not available now may be again soon,
	// so it too is given up only for a new pod that works.
	budget, spare := available(r.fresh)-fewest, available(r.fresh)-fewest
	for _, rs := range r.old {
		budget += size(rs)
		spare += available(rs)
	}
	targets := sizes{}
	for _, rs := range r.old {
		cut := max(0, min(budget, size(rs)-available(rs)))
		targets[rs] = size(rs) - cut
		budget -= cut
	}
	for _, rs := range r.old {
		cut := max(0, min(spare, targets[rs]))
		targets[rs] -= cut
		spare -= cut
	}
	return targets
}

// available leaves out the pods that a set is still to delete.
func available(rs *appsv1.ReplicaSet) int32 { return min(size(rs), rs.Status.AvailableReplicas) }

// rescaled reports whether replicas has changed since a set that has pods was last sized.
func (r rollout) rescaled() bool {
	return slices.ContainsFunc(r.all, func(rs *appsv1.ReplicaSet) bool {
		desired, ok := number(rs, desiredAnnotation)
		return ok && size(rs) > 0 && desired != int64(*r.d.Spec.Replicas)
	})
}

// rescale follows a change of replicas without advancing the rollout.
func (r rollout) rescale() sizes {
	replicas := *r.d.Spec.Replicas
	active := slices.DeleteFunc(slices.Clone(r.all), func(rs *appsv1.ReplicaSet) bool { return size(rs) == 0 })
	switch {
	case len(r.all) == 0:
		return nil
	case len(active) == 0:
		return sizes{cmp.Or(r.fresh, r.all[len(r.all)-1]): replicas}
	case len(active) == 1:
		return sizes{active[0]: replicas}
	case r.fresh != nil && size(r.fresh) == replicas && available(r.fresh) == replicas:
		targets := sizes{r.fresh: replicas}
		for _, rs := range r.old {
			targets[rs] = 0
		}
		return targets
	}
	most, _ := bounds(r.d)
	return proportional(active, most)
}

// proportional shares total among sets, which are sorted by age, in the ratio that they have.
// Rounding favours the larger set, and then the newer.
func proportional(sets []*appsv1.ReplicaSet, total int32) sizes {
	var sum int32
	for _, rs := range sets {
		sum += size(rs)
	}
	left := total - sum
	if left > 0 {
		slices.Reverse(sets)
	}
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(size(b), size(a)) })
	targets := sizes{}
	for _, rs := range sets {
		// Each set remembers the total that it was sized for, so a rescale that was interrupted
		// between two writes resumes to the same result.
		before, _ := number(rs, maxAnnotation)
		share := math.Round(float64(size(rs)) * float64(total) / float64(cmp.Or(before, int64(sum))))
		delta := int32(min(max(share-float64(size(rs)), float64(min(left, 0))), float64(max(left, 0))))
		targets[rs] = size(rs) + delta
		left -= delta
	}
	for _, rs := range sets {
		delta := max(left, -targets[rs])
		targets[rs] += delta
		left -= delta
	}
	return targets
}
