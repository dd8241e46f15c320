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
	// doubts counts the writes whose outcome was unknown, and settled those before the epoch was last raised.
	doubts, settled atomic.Int64
}

// NewFence returns a fence whose first write takes the epoch over from whoever holds it.
func (s *Store) NewFence() *Fence { return &Fence{store: s, holder: rand.Text()} }

func (f *Fence) raise(ctx context.Context, conditions []clientv3.Cmp, writes []clientv3.Op) (int64, error) {
	epoch, err := f.store.transact(ctx, conditions, append(writes, clientv3.OpPut(epochKey, f.holder)))
	if err == nil {
		f.epoch.Store(epoch)
	}
	return epoch, err
}

// Settle raises the epoch if a write is in doubt, and the epoch is still ours. The cache then shows
// what became of every earlier write.
func (f *Fence) Settle(ctx context.Context) error {
	doubts := f.doubts.Load()
	if doubts == f.settled.Load() {
		return nil
	}
	_, err := f.raise(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.Value(epochKey), "=", f.holder)}, nil)
	if errors.Is(err, ErrStale) {
		return ErrFenced
	}
	if err == nil {
		f.settled.Store(doubts)
	}
	return err
}

func (f *Fence) transact(ctx context.Context, conditions []clientv3.Cmp, writes []clientv3.Op) (int64, error) {
	if f.epoch.Load() == 0 {
		return f.raise(ctx, conditions, writes)
	}
	if f.doubts.Load() != f.settled.Load() {
		if err := f.Settle(ctx); err != nil {
			return 0, err
		}
		return 0, unavailable(errors.New("this write was planned while an earlier one was in doubt"))
	}
	epoch := f.epoch.Load()
	revision, err := f.store.transact(ctx, append(conditions, Guard{epochKey, epoch}.compare()), writes)
	switch {
	case errors.Is(err, ErrUnavailable):
		f.doubts.Add(1)
		_ = f.Settle(ctx) // or else the next write does it
		return 0, err
	case errors.Is(err, ErrStale) && f.store.epoch.Load() != epoch:
		return 0, f.overtaken(ctx)
	}
	return revision, err
}

// overtaken tells whether the epoch moved because this fence raised it, or another took it.
func (f *Fence) overtaken(ctx context.Context) error {
	answer, err := f.store.get(ctx, epochKey)
	if err != nil {
		return unavailable(err)
	}
	if len(answer.Kvs) == 0 || string(answer.Kvs[0].Value) != f.holder {
		return ErrFenced
	}
	f.epoch.Store(answer.Kvs[0].ModRevision)
	return ErrStale
}
