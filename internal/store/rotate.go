package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const resealers = 16

// Reseal makes the first of some keys the one that encrypts, and stores every encrypted object
// anew with it, while others write. The keys must include all that are in use. Once it succeeds,
// only the first is needed. It returns how many objects it has rewritten.
func (s *Store) Reseal(ctx context.Context, keys [][]byte) (int, error) {
	ring, err := newKeyring(keys)
	if err != nil {
		return 0, err
	}
	// This waits for the writes that were sealed with the former key.
	s.sealing.Lock()
	s.keyring.Store(&ring)
	s.sealing.Unlock()
	if err := s.Sync(ctx); err != nil {
		return 0, err
	}
	var rewritten atomic.Int64
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(resealers)
	for _, c := range s.collections.list() {
		if !c.resource.Encrypted {
			continue
		}
		page, _ := c.List(Query{}, Range{})
		if page.Damage != nil {
			group.Go(func() error { return fmt.Errorf("the former keys are kept, since %w", page.Damage) })
		}
		for _, entry := range page.Entries {
			group.Go(func() error {
				err := c.reseal(working, ring, entry)
				if err == nil {
					rewritten.Add(1)
				} else if errors.Is(err, ErrStale) {
					// Whoever changed it has used the new key.
					return nil
				}
				return err
			})
		}
	}
	if err = group.Wait(); err == nil {
		err = s.reclaim(ctx)
	}
	return int(rewritten.Load()), err
}

func (c *Collection) reseal(ctx context.Context, ring keyring, entry *Entry) error {
	obj := entry.Object.DeepCopyObject().(Object)
	obj.SetResourceVersion("")
	stored, err := json.Marshal(obj)
	if err == nil {
		key := c.etcdKey(pathOf(KeyOf(obj)))
		_, err = c.transact(ctx, key, Change{Old: entry}, clientv3.OpPut(key, string(ring.seal(key, stored))))
	}
	return err
}
