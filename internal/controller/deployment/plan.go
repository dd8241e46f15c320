package deployment

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// step is what to do next, in the order of its fields.
type step struct {
	// refusal is why the new set, which is due, must not be created.
	refusal error
	create  *appsv1.ReplicaSet
	update  []change
	remove  []*appsv1.ReplicaSet
	// revision is that of the new set, if there is one.
	revision string
	status   appsv1.DeploymentStatus
}

type change struct{ from, to *appsv1.ReplicaSet }

// rollout is a Deployment with its sets.
type rollout struct {
	d *appsv1.Deployment
	// fresh has the Deployment's template. It is nil until it is created.
	fresh *appsv1.ReplicaSet
	// old and all are sorted by age, oldest first.
	old, all []*appsv1.ReplicaSet
}

// sizes holds the sets that a strategy gives a size. The nil key is the set to create.
type sizes map[*appsv1.ReplicaSet]int32

// plan returns the next step. It never exceeds maxSurge or maxUnavailable.
func plan(d *appsv1.Deployment, sets []*appsv1.ReplicaSet, now time.Time) step {
	r := newRollout(d, sets)
	if d.DeletionTimestamp != nil {
		return step{status: r.count(now)}
	}
	var s step
	targets := r.targets()
	fresh := r.fresh
	if n, due := targets[nil]; due {
		if s.refusal = r.rewritten(); s.refusal != nil {
			s.status = r.count(now)
			return s
		}
		s.create = r.newSet(n)
		fresh = s.create
	}
	for _, rs := range r.all {
		if edited := r.edited(rs, targets); edited != rs {
			s.update = append(s.update, change{rs, edited})
			if rs == r.fresh {
				fresh = edited
			}
		}
	}
	// Shrinking first keeps the total within maxSurge between the writes, too.
	slices.SortStableFunc(s.update, func(a, b change) int {
		return cmp.Compare(size(a.to)-size(a.from), size(b.to)-size(b.from))
	})
	if fresh != nil {
		s.revision = fresh.Annotations[revisionAnnotation]
	}
	s.status = r.status(fresh, now)
	if len(s.update) == 0 && (d.Spec.Paused || complete(d, s.status)) {
		s.remove = r.expired()
	}
	return s
}

func newRollout(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) rollout {
	r := rollout{d: d, all: slices.Clone(sets)}
	// Timestamps have whole seconds; the revision orders the sets of one second.
	slices.SortStableFunc(r.all, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(revisionOf(a), revisionOf(b)))
	})
	for _, rs := range r.all {
		if r.fresh == nil && sameTemplate(rs.Spec.Template, d.Spec.Template) {
			r.fresh = rs
		} else {
			r.old = append(r.old, rs)
		}
	}
	return r
}

func (r rollout) targets() sizes {
	switch {
	case r.d.Spec.Paused:
		return r.rescale()
	case r.d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return r.recreate()
	case r.rescaled():
		return r.rescale()
	}
	return r.roll()
}

// expired returns the empty sets that are beyond revisionHistoryLimit.
func (r rollout) expired() []*appsv1.ReplicaSet {
	history := slices.DeleteFunc(slices.Clone(r.old), func(rs *appsv1.ReplicaSet) bool { return rs.DeletionTimestamp != nil })
	slices.SortStableFunc(history, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	excess := max(0, len(history)-int(*r.d.Spec.RevisionHistoryLimit))
	return slices.DeleteFunc(history[:excess], occupied)
}

func size(rs *appsv1.ReplicaSet) int32 {
	if rs == nil {
		return 0
	}
	return *rs.Spec.Replicas
}

// lagging reports whether a set's status is older than its size, and so cannot be counted on.
func lagging(rs *appsv1.ReplicaSet) bool { return rs.Status.ObservedGeneration < rs.Generation }

// occupied reports whether a pod of the set may be running, or about to.
func occupied(rs *appsv1.ReplicaSet) bool {
	return size(rs) > 0 || lagging(rs) || rs.Status.Replicas > 0 || ptr.Deref(rs.Status.TerminatingReplicas, 0) > 0
}
