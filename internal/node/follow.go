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

// reconnectPause keeps a runtime that refuses the event stream from being asked without rest.
const reconnectPause = time.Second

// followRuntime turns the runtime's events into work, until ctx ends.
func (s *session) followRuntime(ctx context.Context, checkHealth func()) {
	for {
		err := s.followStream(ctx, checkHealth)
		if ctx.Err() != nil {
			return
		}
		s.env.Log.Warn("lost the container runtime's events; reconnecting", "error", err)
		checkHealth()
		select {
		case <-ctx.Done():
		case <-s.env.Clock.After(reconnectPause):
		}
	}
}

// followStream subscribes before it looks at what exists, so that no change falls in between.
func (s *session) followStream(ctx context.Context, connected func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.runtime.GetContainerEvents(ctx, &cri.GetEventsRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	if _, err := stream.Header(); err != nil {
		return err
	}
	if err := s.askVersion(ctx); err != nil {
		return err
	}
	connected()
	if err := s.revisitAll(ctx); err != nil {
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

// revisitAll queues every pod that the cluster, the runtime or the disk knows of.
func (s *session) revisitAll(ctx context.Context) error {
	s.exits.fire()
	sandboxes, err := s.runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes.Items {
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
