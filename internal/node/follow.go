package node

import (
	"context"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/types"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/node/crispec"
)

const (
	// reconnectPause keeps a runtime that refuses the event stream from being asked without rest.
	reconnectPause = time.Second
	relistInterval = 500 * time.Millisecond
)

// followRuntime turns what happens in the runtime into work, until ctx ends.
func (s *session) followRuntime(ctx context.Context) {
	follow := s.followStream
	// Other runtimes have no stream, or one that does not say when it is safe to list.
	if s.Foreign {
		follow = s.relist
	}
	for {
		err := follow(ctx)
		if ctx.Err() != nil {
			return
		}
		s.env.Log.Warn("lost the container runtime; reconnecting", "error", err)
		s.describeNode()
		select {
		case <-ctx.Done():
		case <-s.env.Clock.After(reconnectPause):
		}
	}
}

// connected takes up work with a runtime, which may be a new one.
func (s *session) connected(ctx context.Context) error {
	all := &cri.LinuxContainerResources{MemoryLimitInBytes: s.machine.podsMemory, CpuShares: s.machine.allocatable.Cpu().MilliValue() * 1024 / 1000}
	if err := s.Cgroups.Limit("", all, 0); err != nil { // as when pods already use more
		s.env.Log.Warn("the pods have no common limit", "error", err)
	}
	if err := s.askVersion(ctx); err != nil {
		return err
	}
	s.describeNode()
	return s.revisitAll(ctx)
}

// followStream subscribes before it looks at what exists, so that no change falls in between.
func (s *session) followStream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.runtime.GetContainerEvents(ctx, &cri.GetEventsRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	if _, err := stream.Header(); err != nil {
		return err
	}
	if err := s.connected(ctx); err != nil {
		return err
	}
	for {
		event, err := stream.Recv()
		if err != nil {
			return err
		}
		if event.ContainerEventType == cri.ContainerEventType_CONTAINER_STOPPED_EVENT {
			s.exits.fire()
		}
		s.podLoop.Add(types.UID(event.GetPodSandboxStatus().GetLabels()[crispec.PodUIDLabel]))
	}
}

// relist lists again and again, and gives a turn to each pod whose part of the list has changed.
func (s *session) relist(ctx context.Context) error {
	if err := s.connected(ctx); err != nil {
		return err
	}
	type state struct {
		pod  types.UID
		code int32
	}
	for before := map[string]state{}; ; {
		sandboxes, err := s.ownSandboxes(ctx)
		if err != nil {
			return err
		}
		containers, err := s.runtime.ListContainers(ctx, &cri.ListContainersRequest{})
		if err != nil {
			return err
		}
		now := map[string]state{}
		for _, sandbox := range sandboxes {
			now[sandbox.Id] = state{types.UID(sandbox.Labels[crispec.PodUIDLabel]), int32(sandbox.State)}
		}
		for _, c := range containers.Containers {
			now[c.Id] = state{now[c.PodSandboxId].pod, int32(c.State)}
		}
		for _, list := range []map[string]state{before, now} {
			for id, each := range list {
				if before[id] != now[id] {
					s.exits.fire()
					s.podLoop.Add(each.pod)
				}
			}
		}
		before = now
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.env.Clock.After(relistInterval):
		}
	}
}

func (s *session) ownSandboxes(ctx context.Context) ([]*cri.PodSandbox, error) {
	filter := &cri.PodSandboxFilter{}
	if s.Foreign {
		filter.LabelSelector = map[string]string{crispec.ClusterLabel: s.ClusterID}
	}
	answer, err := s.runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: filter})
	return answer.GetItems(), err
}

// revisitAll queues every pod that the cluster, the runtime or the disk knows of.
func (s *session) revisitAll(ctx context.Context) error {
	s.exits.fire()
	sandboxes, err := s.ownSandboxes(ctx)
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes {
		s.podLoop.Add(types.UID(sandbox.Labels[crispec.PodUIDLabel]))
	}
	dirs, err := os.ReadDir(s.podsDir())
	for _, dir := range dirs {
		s.podLoop.Add(types.UID(dir.Name()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid := range s.bound {
		s.podLoop.Add(uid)
	}
	for uid := range s.statics {
		s.podLoop.Add(uid)
	}
	return err
}

// broadcast wakes everyone who waits for something to happen.
type broadcast struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next fire closes.
func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

func (b *broadcast) fire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}
