package deployment

import (
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The reasons of the Progressing condition. kubectl, Helm and others act on them.
const (
	reasonCreated     = "NewReplicaSetCreated"
	reasonFound       = "FoundNewReplicaSet"
	reasonUpdated     = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonTimedOut    = "ProgressDeadlineExceeded"
	reasonPaused      = "DeploymentPaused"
	reasonResumed     = "DeploymentResumed"
	reasonCreateError = "ReplicaSetCreateError"
)

type condition = appsv1.DeploymentCondition

// count returns the status that the sets add up to, with Progressing as it was.
func (r rollout) count(now time.Time) appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{
		ObservedGeneration: r.d.Generation, CollisionCount: r.d.Status.CollisionCount,
		Conditions: slices.Clone(r.d.Status.Conditions), TerminatingReplicas: ptr.To[int32](0),
	}
	var wanted int32
	for _, rs := range r.all {
		wanted += size(rs)
		status.Replicas += rs.Status.Replicas
		status.ReadyReplicas += rs.Status.ReadyReplicas
		status.AvailableReplicas += rs.Status.AvailableReplicas
		*status.TerminatingReplicas += ptr.Deref(rs.Status.TerminatingReplicas, 0)
	}
	status.UnavailableReplicas = max(0, wanted-status.AvailableReplicas)
	if r.fresh != nil {
		status.UpdatedReplicas = r.fresh.Status.Replicas
	}
	available := condition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue,
		Reason: "MinimumReplicasAvailable", Message: "Enough pods are available."}
	if _, fewest := bounds(r.d); status.AvailableReplicas < fewest {
		available.Status, available.Reason, available.Message = corev1.ConditionFalse, "MinimumReplicasUnavailable", "Too few pods are available."
	}
	ensure(&status, available, now)
	r.passOnFailure(&status, now)
	return status
}

// passOnFailure shows the trouble of the new set, or else of an old one.
func (r rollout) passOnFailure(status *appsv1.DeploymentStatus, now time.Time) {
	for _, rs := range append([]*appsv1.ReplicaSet{r.fresh}, r.old...) {
		if rs == nil {
			continue
		}
		for _, c := range rs.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				ensure(status, condition{Type: appsv1.DeploymentReplicaFailure, Status: c.Status, Reason: c.Reason, Message: c.Message}, now)
				return
			}
		}
	}
	drop(status, appsv1.DeploymentReplicaFailure)
}

// status adds the rollout's progress to the counts. fresh is the new set as the step leaves it.
func (r rollout) status(fresh *appsv1.ReplicaSet, now time.Time) appsv1.DeploymentStatus {
	status := r.count(now)
	if !hasDeadline(r.d) {
		drop(&status, appsv1.DeploymentProgressing)
		return status
	}
	subject := "The rollout"
	if fresh != nil {
		subject += " of ReplicaSet " + fresh.Name
	}
	progressing := func(state corev1.ConditionStatus, reason, predicate string) condition {
		return condition{Type: appsv1.DeploymentProgressing, Status: state, Reason: reason, Message: subject + " " + predicate + "."}
	}
	was := find(status, appsv1.DeploymentProgressing).Reason
	begins := fresh != nil && (was == "" || fresh.Annotations[revisionAnnotation] != r.d.Annotations[revisionAnnotation])
	due := deadline(r.d, status)
	switch {
	case r.d.Spec.Paused:
		if was != reasonTimedOut {
			ensure(&status, progressing(corev1.ConditionUnknown, reasonPaused, "is paused"), now)
		}
	case fresh != nil && complete(r.d, status):
		ensure(&status, progressing(corev1.ConditionTrue, reasonComplete, "is complete"), now)
	case begins && r.fresh == nil:
		renew(&status, progressing(corev1.ConditionTrue, reasonCreated, "has begun"), now)
	case begins:
		renew(&status, progressing(corev1.ConditionTrue, reasonFound, "has begun"), now)
	case was == reasonPaused:
		renew(&status, progressing(corev1.ConditionUnknown, reasonResumed, "has resumed"), now)
	case was == reasonComplete && status.Replicas == status.UpdatedReplicas:
		// Scaling, or the loss of a pod, is no rollout and has no deadline.
	case advanced(r.d.Status, status):
		renew(&status, progressing(corev1.ConditionTrue, reasonUpdated, "is under way"), now)
	case !due.IsZero() && !due.After(now):
		stalled := fmt.Sprintf("has made no progress for %d s", *r.d.Spec.ProgressDeadlineSeconds)
		ensure(&status, progressing(corev1.ConditionFalse, reasonTimedOut, stalled), now)
	}
	return status
}

// refused returns status with the news that the new set could not be created.
func refused(d *appsv1.Deployment, status appsv1.DeploymentStatus, cause error, now time.Time) appsv1.DeploymentStatus {
	drop(&status, appsv1.DeploymentProgressing)
	if was := find(d.Status, appsv1.DeploymentProgressing); was.Reason == reasonCreateError {
		// Rewriting the message would wake the controller ahead of its backoff.
		status.Conditions = append(status.Conditions, was)
	} else if hasDeadline(d) {
		renew(&status, condition{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse,
			Reason: reasonCreateError, Message: "Cannot create the new ReplicaSet: " + cause.Error()}, now)
	}
	return status
}

func hasDeadline(d *appsv1.Deployment) bool {
	return ptr.Deref(d.Spec.ProgressDeadlineSeconds, math.MaxInt32) != math.MaxInt32
}

// deadline returns when a rollout that makes no more progress has failed, or zero if none is running.
func deadline(d *appsv1.Deployment, status appsv1.DeploymentStatus) time.Time {
	progress := find(status, appsv1.DeploymentProgressing)
	if !hasDeadline(d) || d.Spec.Paused || d.DeletionTimestamp != nil || slices.Contains([]string{"", reasonComplete, reasonTimedOut}, progress.Reason) {
		return time.Time{}
	}
	return progress.LastUpdateTime.Add(time.Duration(*d.Spec.ProgressDeadlineSeconds) * time.Second)
}

func complete(d *appsv1.Deployment, status appsv1.DeploymentStatus) bool {
	replicas := *d.Spec.Replicas
	return status.Replicas == replicas && status.UpdatedReplicas == replicas && status.AvailableReplicas == replicas
}

func advanced(from, to appsv1.DeploymentStatus) bool {
	return to.UpdatedReplicas > from.UpdatedReplicas || to.Replicas-to.UpdatedReplicas < from.Replicas-from.UpdatedReplicas ||
		to.ReadyReplicas > from.ReadyReplicas || to.AvailableReplicas > from.AvailableReplicas
}

// find returns the zero condition if status has none of the type.
func find(status appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType) condition {
	for _, c := range status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}

// ensure sets c, unless status already says the same.
func ensure(status *appsv1.DeploymentStatus, c condition, now time.Time) {
	if was := find(*status, c.Type); was.Status != c.Status || was.Reason != c.Reason || was.Message != c.Message {
		renew(status, c, now)
	}
}

// renew sets c as of now.
func renew(status *appsv1.DeploymentStatus, c condition, now time.Time) {
	c.LastUpdateTime = metav1.NewTime(now.Truncate(time.Second))
	c.LastTransitionTime = c.LastUpdateTime
	if was := find(*status, c.Type); was.Status == c.Status {
		c.LastTransitionTime = was.LastTransitionTime
	}
	drop(status, c.Type)
	status.Conditions = append(status.Conditions, c)
}

func drop(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType) {
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c condition) bool { return c.Type == kind })
}
