package cri

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// maxBacklog is how many events a watcher may fall behind.
const maxBacklog = 4096

// GetContainerEvents streams each change of a container or a sandbox. Once the stream's header has arrived no event
// is lost: a watcher that falls behind gets an error, and must list again.
func (r *Runtime) GetContainerEvents(_ *api.GetEventsRequest, stream grpc.ServerStreamingServer[api.ContainerEventResponse]) error {
	events := make(chan *api.ContainerEventResponse, maxBacklog)
	r.mu.Lock()
	r.watchers[events] = true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watchers, events)
	}()
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case event, open := <-events:
			if !open {
				return status.Errorf(codes.ResourceExhausted, "the watcher fell %d events behind: list again", maxBacklog)
			}
			if err := stream.Send(event); err != nil {
				return err
			}
		}
	}
}

// announce tells the watchers about the container or sandbox id. It reads the pod's state under the lock that orders
// the events, so a later event never shows an earlier state.
func (r *Runtime) announce(id string, s *sandbox, kind api.ContainerEventType) {
	r.mu.Lock()
	defer r.mu.Unlock()
	event := &api.ContainerEventResponse{
		ContainerId: id, ContainerEventType: kind, CreatedAt: time.Now().UnixNano(),
		PodSandboxStatus: s.status.Load(), ContainersStatuses: statuses(r.containersLocked(s.id)),
	}
	for events := range r.watchers {
		select {
		case events <- event:
		default:
			close(events)
			delete(r.watchers, events)
		}
	}
}
