// Package eventexpiry deletes Events some time after their last change. They go one by one, as any
// object does, because etcd's leases would delete many at one revision.
package eventexpiry

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// DefaultTTL is how long upstream keeps an Event.
const DefaultTTL = time.Hour

const workers = 4

// After returns the part that deletes each Event a ttl after its last change.
func After(ttl time.Duration) loop.Start {
	return func(ctx context.Context, env *loop.Env) error {
		events := client.For[*corev1.Event](env.Client)
		var work *loop.Loop[client.Key]
		work = loop.New(ctx, env, func(ctx context.Context, key client.Key) error {
			event, ok := events.Get(key)
			if !ok || event.DeletionTimestamp != nil {
				return nil
			}
			if end := lastChange(event).Add(ttl); env.Clock.Now().Before(end) {
				work.AddAt(key, end)
				return nil
			}
			return events.Delete(ctx, event, *metav1.NewRVDeletionPrecondition(event.ResourceVersion))
		})
		work.Start(ctx, workers)
		return events.Watch(ctx, client.Query{}, func(old, cur *corev1.Event) {
			if old == nil {
				work.AddAt(client.KeyOf(cur), lastChange(cur).Add(ttl))
			}
		})
	}
}

// lastChange reads the times that the server wrote. The Event's own are the reporter's, and may be anything.
func lastChange(event *corev1.Event) time.Time {
	last := event.CreationTimestamp.Time
	for _, entry := range event.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	// Timestamps are rounded down.
	return last.Add(time.Second)
}
