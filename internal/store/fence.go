package store

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// ErrFenced says that a later Fence has taken over.
var ErrFenced = errors.New("another server now runs the controllers")

// Fence lets controllers plan from the cache alone. Their writes commit only while the epoch key
// is as they left it. Raising it shuts out a former leader's writes, and their own write whose
// outcome they never learned, so no commit can turn up later to spoil a plan.
type Fence struct {
	store  *Store
	holder string
	// epoch is the revision of the epoch key.
	epoch atomic.Int64
	// doubts counts the writes whose outcome is unknown, since the epoch was last raised.
	doubts atomic.Int64
}

// NewFence takes the epoch over from whoever holds it.
func (s *Store) NewFence(ctx context.Context) (*Fence, error) {
	f := &Fence{store: s, holder: rand.Text()}
	return f, f.raise(ctx)
}

func (f *Fence) raise(ctx context.Context, conditions ...clientv3.Cmp) error {
	epoch, err := f.store.transact(ctx, conditions, []clientv3.Op{clientv3.OpPut(epochKey, f.holder)})
	if errors.Is(err, ErrStale) {
		return ErrFenced
	}
	if err == nil {
		f.epoch.Store(epoch)
	}
	return err
}

// settle raises the epoch, if it is still ours. The cache then shows what became of earlier writes.
func (f *Fence) settle(ctx context.Context) error {
	doubts := f.doubts.Load()
	err := f.raise(ctx, clientv3.Compare(clientv3.Value(epochKey), "=", f.holder))
	if err == nil {
		f.doubts.CompareAndSwap(doubts, 0)
	}
	return err
}

func (f *Fence) transact(ctx context.Context, conditions []clientv3.Cmp, writes []clientv3.Op) (int64, error) {
	if f.doubts.Load() > 0 {
		if err := f.settle(ctx); err != nil {
			return 0, err
		}
		return 0, unavailable(errors.New("this write was planned while an earlier one was in doubt"))
	}
	epoch := f.epoch.Load()
	revision, err := f.store.transact(ctx, append(conditions, Guard{epochKey, epoch}.compare()), writes)
	switch {
	case errors.Is(err, ErrUnavailable):
		f.doubts.Add(1)
		return 0, errors.Join(err, f.settle(ctx))
	case errors.Is(err, ErrStale) && f.store.epoch.Load() != epoch:
		return 0, f.overtaken(ctx)
	}
	return revision, err
}

// overtaken tells whether the epoch moved because this fence raised it, or another took it.
func (f *Fence) overtaken(ctx context.Context) error {
	answer, err := f.store.etcd.Get(ctx, epochKey)
	if err != nil {
		return unavailable(err)
	}
	if len(answer.Kvs) == 0 || string(answer.Kvs[0].Value) != f.holder {
		return ErrFenced
	}
	f.epoch.Store(answer.Kvs[0].ModRevision)
	return ErrStale
}
