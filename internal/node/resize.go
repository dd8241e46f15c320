package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/node/crispec"
	"github.com/proa-run/proa/internal/node/fit"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/volume"
)

// misfit says which of a run's resources are not those that its container is to have.
func misfit(pod *corev1.Pod, m lifecycle.Member, run *cri.ContainerStatus) (names []corev1.ResourceName) {
	has, wants := run.GetResources().GetLinux(), crispec.Node{}.Resources(pod, m.Container)
	if has == nil || m.Role == lifecycle.Ephemeral {
		return nil
	}
	if has.CpuShares != wants.CpuShares || has.CpuQuota != wants.CpuQuota {
		names = append(names, corev1.ResourceCPU)
	}
	if has.MemoryLimitInBytes != wants.MemoryLimitInBytes {
		names = append(names, corev1.ResourceMemory)
	}
	return names
}

// restartsToResize reports whether the container's policy wants a new run for what has changed.
func restartsToResize(pod *corev1.Pod, m lifecycle.Member, run *cri.ContainerStatus) bool {
	return slices.ContainsFunc(m.ResizePolicy, func(p corev1.ContainerResizePolicy) bool {
		return p.RestartPolicy == corev1.RestartContainer && slices.Contains(misfit(pod, m, run), p.ResourceName)
	})
}

// resize gives running containers their resources, where that needs no restart.
func (w *worker) resize(ctx context.Context, t turn) (failed error) {
	for m := range lifecycle.Members(t.pod) {
		run := t.latest[m.Name]
		if run.GetState() != cri.ContainerState_CONTAINER_RUNNING || len(misfit(t.pod, m, run)) == 0 {
			continue
		}
		err := w.Cgroups.Limit(w.uid, crispec.PodResources(t.pod), w.PodProcesses)
		if err == nil && !restartsToResize(t.pod, m, run) {
			request := &cri.UpdateContainerResourcesRequest{ContainerId: run.Id, Linux: w.translator().Resources(t.pod, m.Container)}
			if _, err = w.runtime.UpdateContainerResources(ctx, request); err == nil {
				w.wake()
			}
		}
		if err != nil {
			failed = fmt.Errorf("container %s cannot be resized: %s", m.Name, status.Convert(err).Message())
			w.podLoop.AddAt(w.uid, t.now.Add(lastRetry))
		}
	}
	return failed
}

// detail adds to a status what only a real node knows. pending is why a resize is not granted, and
// failed why one that is granted has not happened.
func detail(t turn, status *corev1.PodStatus, pending *fit.Refusal, failed error) {
	resizing := false
	for m := range lifecycle.Members(t.pod) {
		reported, run := lifecycle.StatusOf(status, m.Name), t.latest[m.Name]
		stored := cmp.Or(lifecycle.StatusOf(&t.pod.Status, m.Name), &corev1.ContainerStatus{})
		reported.User = stored.User
		if user := run.GetUser().GetLinux(); user != nil {
			reported.User = &corev1.ContainerUser{Linux: &corev1.LinuxContainerUser{UID: user.Uid, GID: user.Gid, SupplementalGroups: user.SupplementalGroups}}
		}
		if reported.ContainerID != "" {
			reported.Resources = &m.Resources
		}
		if m.Role == lifecycle.Ephemeral {
			continue
		}
		reported.VolumeMounts, reported.AllocatedResources = volume.Statuses(m.Container), m.Resources.Requests
		if run.GetState() == cri.ContainerState_CONTAINER_RUNNING && len(misfit(t.pod, m, run)) > 0 {
			resizing, reported.Resources = true, stored.Resources
		}
	}
	set := func(kind corev1.PodConditionType, holds bool, reason, message string) {
		next := corev1.PodCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message,
			ObservedGeneration: t.pod.Generation, LastTransitionTime: metav1.NewTime(t.now).Rfc3339Copy(),
		}
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
		case holds && i < 0:
			status.Conditions = slices.Insert(status.Conditions, 0, next)
		case holds:
			next.LastTransitionTime = status.Conditions[i].LastTransitionTime
			status.Conditions[i] = next
		case i >= 0:
			status.Conditions = slices.Delete(status.Conditions, i, i+1)
		}
	}
	why := cmp.Or(pending, &fit.Refusal{})
	if set(corev1.PodResizePending, pending != nil, why.Reason, why.Message); failed != nil {
		set(corev1.PodResizeInProgress, true, corev1.PodReasonError, failed.Error())
	} else {
		set(corev1.PodResizeInProgress, resizing, "", "")
	}
}
