package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/runtime/mounts"
)

type sandbox struct {
	id, dir string
	alias   string                               // names dir without a comma, which libcontainer cannot take in the path of a namespace
	cgroup  cgroup.Group                         // the parent of its containers' groups
	lent    bool                                 // the cgroup is the caller's, and stays
	pause   *pause                               // set if its containers share their processes
	config  *api.PodSandboxConfig                // nil once read back from disk, when the sandbox is never ready
	status  atomic.Pointer[api.PodSandboxStatus] // replaced, never changed

	// ops is held shared to create or start a container, and alone to stop the sandbox.
	ops      sync.RWMutex
	released bool // its address, mounts and cgroup are gone
}

func (r *Runtime) newSandbox(status *api.PodSandboxStatus) *sandbox {
	s := &sandbox{id: status.Id, dir: r.path(sandboxesDir, status.Id), cgroup: r.pods.Child(status.Id)}
	s.alias = fmt.Sprintf("/proc/%d/fd/%d/%s/%s", os.Getpid(), r.handle.Fd(), sandboxesDir, s.id)
	s.status.Store(status)
	return s
}

func sandboxName(m *api.PodSandboxMetadata) name {
	return name{m.GetUid(), m.GetNamespace() + "/" + m.GetName(), m.GetAttempt()}
}

func (s *sandbox) ready() bool { return s.status.Load().State == api.PodSandboxState_SANDBOX_READY }

func (s *sandbox) namespaces() *api.NamespaceOption {
	return s.config.GetLinux().GetSecurityContext().GetNamespaceOptions()
}

func (s *sandbox) update(change func(*api.PodSandboxStatus)) {
	next := proto.CloneOf(s.status.Load())
	change(next)
	s.status.Store(next)
}

// RunPodSandbox makes a pod's namespaces, connects them, and writes the files that its containers share.
func (r *Runtime) RunPodSandbox(_ context.Context, req *api.RunPodSandboxRequest) (*api.RunPodSandboxResponse, error) {
	config := req.Config
	if config.GetMetadata().GetName() == "" {
		return nil, invalid("a sandbox needs metadata with a name")
	}
	if err := checkSandbox(config, req.RuntimeHandler); err != nil {
		return nil, err
	}
	id, err := r.reserve(sandboxName(config.Metadata))
	if err != nil {
		return nil, err
	}
	s := r.newSandbox(&api.PodSandboxStatus{
		Id: id, Metadata: config.Metadata, Labels: config.Labels, Annotations: config.Annotations,
		State: api.PodSandboxState_SANDBOX_READY, CreatedAt: time.Now().UnixNano(),
		Network: &api.PodSandboxNetworkStatus{},
		Linux:   &api.LinuxPodSandboxStatus{Namespaces: &api.Namespace{Options: config.GetLinux().GetSecurityContext().GetNamespaceOptions()}},
	})
	s.config = config
	if parent := cgroup.Group(config.GetLinux().GetCgroupParent()); r.pods.Holds(parent) {
		s.cgroup, s.lent = parent, true
	}
	if err := r.setUp(s); err != nil {
		defer r.forget(id, sandboxName(config.Metadata))
		if undo := r.release(s); undo != nil {
			return nil, errors.Join(err, undo) // the directory stays, so that the next start tries again
		}
		if undo := mounts.RemoveAll(s.dir); undo != nil {
			return nil, errors.Join(err, undo)
		}
		return nil, err
	}
	r.mu.Lock()
	r.sandboxes[id] = s
	r.mu.Unlock()
	r.announce(id, s, api.ContainerEventType_CONTAINER_STARTED_EVENT)
	if s.pause != nil {
		go func() {
			<-s.pause.ended // and with it, every container
			if err := r.stopSandbox(context.Background(), s, 0); err != nil {
				slog.Warn("cannot stop a pod that lost its first process", "id", id, "err", err)
			}
		}()
	}
	return &api.RunPodSandboxResponse{PodSandboxId: id}, nil
}

// setUp makes the directory first and the record last: after a crash, a directory alone is undone.
func (r *Runtime) setUp(s *sandbox) error {
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return err
	}
	if err := s.createNamespaces(); err != nil {
		return err
	}
	if !onNode(s.namespaces().GetNetwork()) {
		addr, err := r.connect(s)
		if err != nil {
			return err
		}
		s.update(func(status *api.PodSandboxStatus) { status.Network.Ip = addr.String() })
	}
	if options := s.namespaces(); options != nil && options.Pid == api.NamespaceMode_POD {
		if err := r.startPause(s); err != nil {
			return err
		}
	}
	if err := s.createSharedFiles(); err != nil {
		return err
	}
	return writeRecord(s.dir, "", s.status.Load())
}

// PodNetwork is a Network that wants all of a pod's configuration, and sees to its host ports itself.
type PodNetwork interface {
	AttachPod(sandboxID, netnsPath string, config *api.PodSandboxConfig) (netip.Addr, error)
}

func (r *Runtime) connect(s *sandbox) (addr netip.Addr, err error) {
	whole, isWhole := r.network.(PodNetwork)
	if isWhole {
		addr, err = whole.AttachPod(s.id, s.file(netNamespace), s.config)
	} else {
		addr, err = r.network.Attach(s.id, s.file(netNamespace))
	}
	if err != nil {
		return addr, fmt.Errorf("connect the pod to the network: %w", err)
	} else if isWhole {
		return addr, nil
	}
	return addr, r.publish(s, addr)
}

// Publisher is a Network that can lead ports of the host to a sandbox, until that is detached.
type Publisher interface {
	// Publish takes "tcp", "udp" or "sctp". An unspecified host address stands for them all.
	Publish(sandboxID, protocol string, host, pod netip.AddrPort) error
}

func (r *Runtime) publish(s *sandbox, addr netip.Addr) error {
	for _, m := range s.config.PortMappings {
		if m.HostPort == 0 {
			continue
		}
		publisher, able := r.network.(Publisher)
		if err := refuseIf(!able, "hostPort on this network"); err != nil {
			return err
		}
		host, err := netip.ParseAddr(cmp.Or(m.HostIp, "0.0.0.0"))
		if err == nil {
			err = publisher.Publish(s.id, strings.ToLower(m.Protocol.String()),
				netip.AddrPortFrom(host, uint16(m.HostPort)), netip.AddrPortFrom(addr, uint16(m.ContainerPort)))
		}
		if err != nil {
			return fmt.Errorf("hostPort %d: %w", m.HostPort, err)
		}
	}
	return nil
}

// release gives back what the sandbox holds of the machine. It may be repeated.
func (r *Runtime) release(s *sandbox) error {
	if s.released {
		return nil
	}
	if err := r.network.Detach(s.id); err != nil {
		return fmt.Errorf("disconnect the pod from the network: %w", err)
	}
	s.pause.stop()
	err := mounts.UnmountAll(s.dir)
	if !s.lent {
		err = errors.Join(err, s.cgroup.Remove())
	}
	s.released = err == nil
	return err
}

// StopPodSandbox kills the pod's containers and gives back its address.
func (r *Runtime) StopPodSandbox(ctx context.Context, req *api.StopPodSandboxRequest) (*api.StopPodSandboxResponse, error) {
	s, err := r.sandbox(req.PodSandboxId)
	if err != nil {
		return &api.StopPodSandboxResponse{}, nil
	}
	return &api.StopPodSandboxResponse{}, r.stopSandbox(ctx, s, 0)
}

func (r *Runtime) stopSandbox(ctx context.Context, s *sandbox, grace time.Duration) error {
	s.ops.Lock()
	defer s.ops.Unlock()
	var group errgroup.Group
	for _, c := range r.containersOf(s) {
		group.Go(func() error { return r.stopContainer(ctx, c, grace) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	wasReady := s.ready()
	s.update(func(status *api.PodSandboxStatus) { status.State = api.PodSandboxState_SANDBOX_NOTREADY })
	err := r.release(s)
	if err == nil {
		s.update(func(status *api.PodSandboxStatus) { status.Network = &api.PodSandboxNetworkStatus{} })
	}
	if wasReady {
		r.announce(s.id, s, api.ContainerEventType_CONTAINER_STOPPED_EVENT)
	}
	return err
}

// RemovePodSandbox stops the sandbox if need be, and removes it with its containers.
func (r *Runtime) RemovePodSandbox(ctx context.Context, req *api.RemovePodSandboxRequest) (*api.RemovePodSandboxResponse, error) {
	s, err := r.sandbox(req.PodSandboxId)
	if err != nil {
		return &api.RemovePodSandboxResponse{}, nil
	}
	if err := r.stopSandbox(ctx, s, 0); err != nil {
		return nil, err
	}
	for _, c := range r.containersOf(s) {
		if err := r.removeContainer(ctx, c); err != nil {
			return nil, err
		}
	}
	if err := mounts.RemoveAll(s.dir); err != nil {
		return nil, err
	}
	r.forget(s.id, sandboxName(s.status.Load().Metadata))
	r.announce(s.id, s, api.ContainerEventType_CONTAINER_DELETED_EVENT)
	return &api.RemovePodSandboxResponse{}, nil
}

// StopAll stops every pod at once, and gives each container grace to end by itself. The records stay.
func (r *Runtime) StopAll(ctx context.Context, grace time.Duration) error {
	var group errgroup.Group
	r.mu.Lock()
	for _, s := range r.sandboxes {
		group.Go(func() error { return r.stopSandbox(ctx, s, grace) })
	}
	r.mu.Unlock()
	return group.Wait()
}
