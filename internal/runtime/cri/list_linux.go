package cri

import (
	"cmp"
	"context"
	"slices"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// PodSandboxStatus describes a sandbox and its containers.
func (r *Runtime) PodSandboxStatus(_ context.Context, req *api.PodSandboxStatusRequest) (*api.PodSandboxStatusResponse, error) {
	s, err := r.sandbox(req.PodSandboxId)
	if err != nil {
		return nil, err
	}
	return &api.PodSandboxStatusResponse{
		Timestamp: time.Now().UnixNano(), Status: s.status.Load(), ContainersStatuses: statuses(r.containersOf(s)),
	}, nil
}

// ContainerStatus describes a container.
func (r *Runtime) ContainerStatus(_ context.Context, req *api.ContainerStatusRequest) (*api.ContainerStatusResponse, error) {
	c, err := r.container(req.ContainerId)
	if err != nil {
		return nil, err
	}
	return &api.ContainerStatusResponse{Status: c.status.Load()}, nil
}

// ListPodSandbox lists the sandboxes that match the filter, oldest first.
func (r *Runtime) ListPodSandbox(_ context.Context, req *api.ListPodSandboxRequest) (*api.ListPodSandboxResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := req.Filter
	var items []*api.PodSandbox
	for _, sandbox := range r.sandboxes {
		s := sandbox.status.Load()
		if isOrAny(f.GetId(), s.Id) && (f.GetState() == nil || f.State.State == s.State) && hasLabels(s.Labels, f.GetLabelSelector()) {
			items = append(items, &api.PodSandbox{
				Id: s.Id, Metadata: s.Metadata, State: s.State, CreatedAt: s.CreatedAt, Labels: s.Labels, Annotations: s.Annotations,
			})
		}
	}
	slices.SortFunc(items, func(a, b *api.PodSandbox) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	return &api.ListPodSandboxResponse{Items: items}, nil
}

// ListContainers lists the containers that match the filter, oldest first.
func (r *Runtime) ListContainers(_ context.Context, req *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := req.Filter
	var items []*api.Container
	for _, container := range r.containersLocked(f.GetPodSandboxId()) {
		c := container.status.Load()
		if isOrAny(f.GetId(), c.Id) && (f.GetState() == nil || f.State.State == c.State) && hasLabels(c.Labels, f.GetLabelSelector()) {
			items = append(items, &api.Container{
				Id: c.Id, PodSandboxId: container.sandbox.id, Metadata: c.Metadata, State: c.State, CreatedAt: c.CreatedAt,
				Image: c.Image, ImageRef: c.ImageRef, ImageId: c.ImageId, Labels: c.Labels, Annotations: c.Annotations,
			})
		}
	}
	return &api.ListContainersResponse{Containers: items}, nil
}

func (r *Runtime) containersOf(s *sandbox) []*container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.containersLocked(s.id)
}

// containersLocked lists a sandbox's containers or, with no ID, all of them; oldest first.
func (r *Runtime) containersLocked(sandboxID string) []*container {
	var list []*container
	for _, c := range r.containers {
		if isOrAny(sandboxID, c.sandbox.id) {
			list = append(list, c)
		}
	}
	slices.SortFunc(list, func(a, b *container) int { return cmp.Compare(a.status.Load().CreatedAt, b.status.Load().CreatedAt) })
	return list
}

func statuses(containers []*container) []*api.ContainerStatus {
	list := make([]*api.ContainerStatus, len(containers))
	for i, c := range containers {
		list[i] = c.status.Load()
	}
	return list
}

func isOrAny(wanted, id string) bool { return wanted == "" || wanted == id }

func hasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if got, ok := labels[key]; !ok || got != value {
			return false
		}
	}
	return true
}
