package cri

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/diskuse"
	"github.com/proa-run/proa/internal/runtime/image"
	"github.com/proa-run/proa/internal/runtime/mounts"
)

type container struct {
	id, dir string
	sandbox *sandbox
	cgroup  cgroup.Group
	status  atomic.Pointer[api.ContainerStatus] // replaced, never changed
	exited  chan struct{}                       // closed once the status says so

	// These are set at creation, and not in a container that was read back from disk.
	spec         *specs.Spec
	filter       []byte // for seccomp
	stdin, once  bool
	stopSignal   os.Signal
	releaseImage func()

	written diskuse.Meter // of the root

	ops  sync.Mutex // held to change the state
	task *task      // set while the state is running
}

func (r *Runtime) newContainer(s *sandbox, status *api.ContainerStatus) *container {
	c := &container{
		id: status.Id, dir: r.path(containersDir, status.Id), sandbox: s, cgroup: s.cgroup.Child(status.Id),
		exited: make(chan struct{}),
	}
	c.status.Store(status)
	return c
}

func containerName(s *sandbox, m *api.ContainerMetadata) name {
	return name{s.id, m.GetName(), m.GetAttempt()}
}

func (c *container) state() api.ContainerState { return c.status.Load().State }

// update changes the status in memory even where the disk fails.
func (c *container) update(change func(*api.ContainerStatus)) error {
	next := proto.CloneOf(c.status.Load())
	change(next)
	defer c.status.Store(next)
	return writeRecord(c.dir, c.sandbox.id, next)
}

func errSandboxStopped(s *sandbox) error {
	return status.Errorf(codes.FailedPrecondition, "the sandbox %s has stopped", s.id)
}

// CreateContainer mounts the container's root and decides everything about its process, but starts nothing.
func (r *Runtime) CreateContainer(_ context.Context, req *api.CreateContainerRequest) (*api.CreateContainerResponse, error) {
	config := req.Config
	if config.GetMetadata().GetName() == "" {
		return nil, invalid("a container needs metadata with a name")
	}
	if err := checkContainer(config); err != nil {
		return nil, err
	}
	s, err := r.sandbox(req.PodSandboxId)
	if err != nil {
		return nil, err
	}
	s.ops.RLock()
	defer s.ops.RUnlock()
	if !s.ready() {
		return nil, errSandboxStopped(s)
	}
	// The later word counts, as an ephemeral container may make a running pod privileged.
	security := config.GetLinux().GetSecurityContext()
	if security.GetPrivileged() && !cmp.Or(req.SandboxConfig, s.config).GetLinux().GetSecurityContext().GetPrivileged() {
		return nil, invalid("a privileged container needs a privileged sandbox")
	}
	pids, err := r.pidNamespace(s, cmp.Or(security.GetNamespaceOptions(), s.namespaces()))
	if err != nil {
		return nil, err
	}
	use, err := r.images.Use(config.GetImage().GetImage())
	if err != nil {
		return nil, status.Error(codes.NotFound, err.Error())
	}
	id, err := r.reserve(containerName(s, config.Metadata))
	if err != nil {
		use.Release()
		return nil, err
	}
	c := r.newContainer(s, createdStatus(id, config, use.Image))
	c.stdin, c.once, c.releaseImage = config.Stdin, config.StdinOnce, use.Release
	if err := c.prepare(config, use, pids); err != nil {
		defer r.forget(id, containerName(s, config.Metadata))
		if undo := errors.Join(c.releaseRoot(), mounts.RemoveAll(c.dir)); undo != nil {
			return nil, errors.Join(err, undo)
		}
		return nil, err
	}
	r.mu.Lock()
	r.containers[id] = c
	r.mu.Unlock()
	r.announce(id, s, api.ContainerEventType_CONTAINER_CREATED_EVENT)
	return &api.CreateContainerResponse{ContainerId: id}, nil
}

func createdStatus(id string, config *api.ContainerConfig, img image.Image) *api.ContainerStatus {
	named := &api.ImageSpec{Image: img.ID, UserSpecifiedImage: config.Image.UserSpecifiedImage}
	if len(img.Tags) > 0 {
		named.Image = img.Tags[0]
	}
	ref := img.ID
	if len(img.Digests) > 0 {
		ref = img.Digests[0]
	}
	return &api.ContainerStatus{
		Id: id, Metadata: config.Metadata, Labels: config.Labels, Annotations: config.Annotations,
		State: api.ContainerState_CONTAINER_CREATED, CreatedAt: time.Now().UnixNano(),
		Image: named, ImageRef: ref, ImageId: img.ID,
		Mounts: config.Mounts, StopSignal: config.StopSignal,
		Resources: &api.ContainerResources{Linux: config.GetLinux().GetResources()},
	}
}

func (c *container) prepare(config *api.ContainerConfig, use image.Use, pids string) (err error) {
	if config.LogPath != "" && !filepath.IsLocal(config.LogPath) {
		return invalid("the log path %q leads outside the pod's log directory", config.LogPath)
	}
	if c.stopSignal, err = stopSignal(config.StopSignal, use.Config.StopSignal); err != nil {
		return err
	}
	if err := mounts.Overlay(c.dir, use.Layers); err != nil {
		return err
	}
	if c.spec, err = c.buildSpec(config, use.Config, pids); err != nil {
		return err
	}
	if c.filter, err = buildFilter(config.GetLinux().GetSecurityContext(), c.spec); err != nil {
		return err
	}
	return c.update(func(status *api.ContainerStatus) {
		if dir := c.sandbox.config.LogDirectory; dir != "" && config.LogPath != "" {
			status.LogPath = filepath.Join(dir, config.LogPath)
		}
		status.User = reportUser(c.spec.Process.User)
	})
}

// releaseRoot unmounts the root and lets go of the image. It may be repeated.
func (c *container) releaseRoot() error {
	if err := mounts.Unmount(mounts.OverlayRoot(c.dir)); err != nil {
		return err
	}
	if c.releaseImage != nil {
		c.releaseImage()
	}
	return nil
}

// RemoveContainer kills the container if need be, and removes its files. Its log belongs to the caller, and stays.
func (r *Runtime) RemoveContainer(ctx context.Context, req *api.RemoveContainerRequest) (*api.RemoveContainerResponse, error) {
	c, err := r.container(req.ContainerId)
	if err != nil {
		return &api.RemoveContainerResponse{}, nil
	}
	return &api.RemoveContainerResponse{}, r.removeContainer(ctx, c)
}

func (r *Runtime) removeContainer(ctx context.Context, c *container) error {
	if err := r.stopContainer(ctx, c, 0); err != nil {
		return err
	}
	c.ops.Lock()
	defer c.ops.Unlock()
	if err := c.releaseRoot(); err != nil {
		return err
	}
	if err := mounts.RemoveAll(c.dir); err != nil {
		return err
	}
	r.forget(c.id, containerName(c.sandbox, c.status.Load().Metadata))
	r.announce(c.id, c.sandbox, api.ContainerEventType_CONTAINER_DELETED_EVENT)
	return nil
}
