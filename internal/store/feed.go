package store

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	// firstKey sorts before every other key.
	firstKey = "\x00"
	// loadPage is how many keys one read of the whole store returns.
	loadPage  = 2000
	feedRetry = 100 * time.Millisecond
)

// feed keeps the cache in step with etcd, through one watch, so that it changes in revision order.
func (s *Store) feed() {
	for {
		compacted, err := s.follow()
		if compacted {
			err = s.load(s.life)
		}
		select {
		case <-s.life.Done():
			return
		case <-time.After(feedRetry):
			s.config.Log.Warn("the cache lost its watch on etcd, and resumes", "reloaded", compacted, "error", err)
		}
	}
}

// follow applies changes until the watch ends, and reports whether etcd has forgotten the next one.
func (s *Store) follow() (compacted bool, err error) {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	for batch := range s.etcd.Watch(ctx, firstKey, clientv3.WithFromKey(), clientv3.WithRev(s.Revision()+1)) {
		if err := batch.Err(); err != nil {
			return batch.CompactRevision != 0, err
		}
		for _, event := range batch.Events {
			s.apply(event.Kv, event.Type == clientv3.EventTypeDelete)
		}
		if n := len(batch.Events); n > 0 {
			s.advance(batch.Events[n-1].Kv.ModRevision)
		}
	}
	return false, nil
}

func (s *Store) apply(kv *mvccpb.KeyValue, deleted bool) {
	key := string(kv.Key)
	if key == epochKey {
		s.epoch.Store(kv.ModRevision)
	} else if strings.HasPrefix(key, claimPrefix) {
		s.claims.set(key, !deleted)
	} else if c, path := s.locate(key); c != nil {
		var v value
		if !deleted {
			v = c.read(key, path, kv)
		}
		c.apply(path, v, kv.ModRevision)
	}
}

// load fills the cache with the whole store, as of one revision.
func (s *Store) load(ctx context.Context) error {
	values, claimed := map[*Collection]map[string]value{}, map[string]bool{}
	var revision int64
	// Decoding is most of a start, so every core takes part.
	var decoders errgroup.Group
	var mu sync.Mutex
	decoders.SetLimit(2 * runtime.GOMAXPROCS(0))
	for from, more := firstKey, true; more; {
		page, err := s.etcd.Get(ctx, from, clientv3.WithFromKey(), clientv3.WithLimit(loadPage), clientv3.WithRev(revision))
		if err != nil {
			return errors.Join(err, decoders.Wait())
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			key := string(kv.Key)
			if key == epochKey {
				s.epoch.Store(kv.ModRevision)
			} else if strings.HasPrefix(key, claimPrefix) {
				claimed[key] = true
			} else if c, path := s.locate(key); c != nil {
				decoders.Go(func() error {
					v := c.read(key, path, kv)
					mu.Lock()
					defer mu.Unlock()
					if values[c] == nil {
						values[c] = map[string]value{}
					}
					values[c][path] = v
					return nil
				})
			}
			from = key + firstKey
		}
		more = page.More
	}
	_ = decoders.Wait()
	s.claims.replace(claimed)
	s.collections.replace(values, revision)
	s.advance(revision)
	return nil
}

// locate returns the collection that an etcd key belongs to, if any, and the path within it.
func (s *Store) locate(key string) (*Collection, string) {
	rest, isObject := strings.CutPrefix(key, objectPrefix)
	if !isObject {
		return nil, ""
	}
	name, path, _ := strings.Cut(rest, "/")
	return s.Collection(name), path
}

// read decodes a value, unless it comes from a write of ours, which has done so already.
func (c *Collection) read(key, path string, kv *mvccpb.KeyValue) value {
	if own, ok := c.store.prepared.LoadAndDelete(key); ok {
		if p := own.(*prepared); bytes.Equal(p.value, kv.Value) {
			return value{entry: newEntry(path, p.json, p.object, kv.ModRevision)}
		}
	}
	stored, err := c.store.keyring.Load().open(key, kv.Value)
	var obj Object
	if err == nil {
		obj, err = c.decode(stored)
	}
	if err != nil {
		c.store.config.Log.Error("a stored value cannot be read", "key", key, "error", err)
		return value{damage: &DamagedError{Key: key, Cause: err, revision: kv.ModRevision}}
	}
	return value{entry: newEntry(path, stored, obj, kv.ModRevision)}
}
