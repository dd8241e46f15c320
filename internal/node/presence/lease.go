package presence

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

const (
	// HeartbeatInterval is how often a node renews its Lease.
	HeartbeatInterval = 10 * time.Second
	leaseSeconds      = 40
)

type lease = coordinationv1.Lease

// WatchLeases makes the Leases that q selects visible to Heartbeat.
func (r *Reporter) WatchLeases(ctx context.Context, q client.Query) error {
	q.Namespace = corev1.NamespaceNodeLease
	return r.leases.Watch(ctx, q, func(_, _ *lease) {})
}

// Heartbeat renews the node's Lease if that is due, and returns when to call it again. After a
// failure that is soon: the work loop's own backoff would soon outlast the Lease.
func (r *Reporter) Heartbeat(ctx context.Context, node *corev1.Node) (next time.Time, err error) {
	now := r.env.Clock.Now()
	key := client.Key{Namespace: corev1.NamespaceNodeLease, Name: node.Name}
	renew := func(l *lease) {
		l.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
		l.Spec.HolderIdentity = ptr.To(node.Name)
		l.Spec.LeaseDurationSeconds = ptr.To[int32](leaseSeconds)
		l.Spec.RenewTime = ptr.To(metav1.NewMicroTime(now))
	}
	held, exists := r.leases.Get(key)
	switch {
	case !exists:
		held = &lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		renew(held)
		_, err = r.leases.Create(ctx, held)
	case fresh(held, now):
		return held.Spec.RenewTime.Add(HeartbeatInterval), nil
	default:
		_, err = r.leases.Edit(ctx, held, "", renew)
	}
	if err != nil {
		return now.Add(time.Second), err
	}
	return now.Add(HeartbeatInterval), nil
}

// fresh reports whether l needs no renewal yet. One from the future does: the clock was set back.
func fresh(l *lease, now time.Time) bool {
	at := l.Spec.RenewTime
	return at != nil && !at.After(now) && now.Sub(at.Time) < HeartbeatInterval
}
