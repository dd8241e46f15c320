package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/podenv"
)

// eventBacklog is how many Events may wait to be stored. More are dropped: no pod waits for one.
const eventBacklog = 1024

type podEvent struct {
	pod *corev1.Pod
	loop.Event
}

// inform records a normal Event about a pod, or about the container at fieldPath.
func (s *session) inform(pod *corev1.Pod, fieldPath, reason, message string) {
	s.enqueue(pod, loop.Event{FieldPath: fieldPath, Reason: reason, Message: message})
}

// warn records a warning. Its message may quote the container.
func (s *session) warn(pod *corev1.Pod, fieldPath, reason, message string) {
	s.enqueue(pod, loop.Event{Warning: true, FieldPath: fieldPath, Reason: reason, Message: message})
}

// warnOfNode records a warning about the node itself.
func (s *session) warnOfNode(ctx context.Context, reason, message string) {
	if node, exists := s.nodes.Get(client.Key{Name: s.Name}); exists {
		s.env.Record(ctx, node, loop.Event{Warning: true, Reason: reason, Message: message, Host: s.Name})
	}
}

func (s *session) enqueue(pod *corev1.Pod, event loop.Event) {
	event.Host = s.Name
	select {
	case s.events <- podEvent{pod, event}:
	default:
	}
}

func (s *session) recordEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-s.events:
			if e.Warning {
				e.Message = podenv.Redact(ctx, s.env.Client, e.pod, e.Message)
			}
			s.env.Record(ctx, e.pod, e.Event)
		}
	}
}
