package replicaset

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/controller/podstate"
)

// census is the last count of a set that had the pods that it wants. While those only turn ready
// or unready it is amended, so that one pod's change costs the same in a set of any size. It
// serves the status alone: no pod is created or deleted without a fresh list.
type census struct {
	uid    types.UID
	pods   map[string]*corev1.Pod
	status appsv1.ReplicaSetStatus
	// due is when a pod becomes available by the clock alone, if one does.
	due time.Time
}

func newCensus(rs *appsv1.ReplicaSet, pods []*corev1.Pod, status appsv1.ReplicaSetStatus, due time.Time) *census {
	c := &census{uid: rs.UID, pods: make(map[string]*corev1.Pod, len(pods)), status: status, due: due}
	for _, pod := range pods {
		c.pods[pod.Name] = pod
	}
	return c
}

// amend takes in the changes of the named pods. It returns false if the set must be counted anew.
func (c *census) amend(rs *appsv1.ReplicaSet, changed sets.Set[string], get func(name string) *corev1.Pod, now time.Time) bool {
	if c.uid != rs.UID || c.status.ObservedGeneration != rs.Generation || rs.DeletionTimestamp != nil || !c.due.IsZero() && !c.due.After(now) {
		return false
	}
	var before, after []*corev1.Pod
	for name := range changed {
		old, cur := c.pods[name], get(name)
		if old == nil || cur == nil || !metav1.IsControlledBy(cur, rs) || !sameStanding(old, cur) {
			return false
		}
		c.pods[name], before, after = cur, append(before, old), append(after, cur)
	}
	was, is := status(rs, before, trouble{}, now), status(rs, after, trouble{}, now)
	c.status.ReadyReplicas += is.ReadyReplicas - was.ReadyReplicas
	c.status.AvailableReplicas += is.AvailableReplicas - was.AvailableReplicas
	c.status.Conditions = is.Conditions
	if due := podstate.NextAvailable(after, rs.Spec.MinReadySeconds, now); c.due.IsZero() || !due.IsZero() && due.Before(c.due) {
		c.due = due
	}
	return true
}

// sameStanding reports whether a pod counts as it did, but for its readiness.
func sameStanding(a, b *corev1.Pod) bool {
	return a.UID == b.UID && podstate.Active(a) == podstate.Active(b) && podstate.Terminating(a) == podstate.Terminating(b) && maps.Equal(a.Labels, b.Labels)
}
