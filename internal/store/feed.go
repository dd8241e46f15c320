package store

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/proa-run/proa/internal/store/etcd"
)

const (
	// firstKey sorts before every other key.
	firstKey  = "\x00"
	feedRetry = 100 * time.Millisecond
)

// feed keeps the cache in step with etcd, through one watch, so that it changes in revision order.
func (s *Store) feed() {
	for said := ""; s.life.Err() == nil; {
		err := s.follow()
		// The key that a note names may be gone from every server, if a later rotation has ended.
		if errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, errKeyMissing) {
			s.config.Log.Info("the cache is filled anew", "cause", err)
			err = s.load(s.life)
		}
		if err != nil && said != err.Error() && s.Contact() == nil && !errors.Is(err, etcd.ErrDiskFull) {
			said = err.Error()
			s.config.Log.Warn("the cache lost its watch on etcd, and resumes", "error", err)
		}
		select {
		case <-s.life.Done():
		case <-time.After(feedRetry):
		}
	}
}

// follow applies changes until the watch ends.
func (s *Store) follow() error {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	// The fault may be that of the external member that serves this watch, and the next goes to another.
	if contact := s.contact.Load(); contact.Err() == nil {
		defer context.AfterFunc(contact, cancel)()
	}
	var batches clientv3.WatchChan
	if err := s.engine.Use(func(c *clientv3.Client) error {
		batches = c.Watch(ctx, firstKey, clientv3.WithFromKey(), clientv3.WithRev(s.Revision()+1))
		return nil
	}); err != nil {
		return err
	}
	for batch := range batches {
		if err := batch.Err(); err != nil {
			return err
		}
		for _, event := range batch.Events {
			if string(event.Kv.Key) == notePrefix+keysNote {
				// The note has a revision to itself, so the next watch may start with it.
				if err := s.followKeys(ctx, event.Kv); err != nil {
					s.advance(event.Kv.ModRevision - 1)
					return err
				}
			}
			s.apply(event.Kv, event.Type == clientv3.EventTypeDelete)
		}
		if n := len(batch.Events); n > 0 {
			s.advance(batch.Events[n-1].Kv.ModRevision)
		}
	}
	return nil
}

func (s *Store) apply(kv *mvccpb.KeyValue, deleted bool) {
	key := string(kv.Key)
	if key == epochKey {
		s.epoch.Store(kv.ModRevision)
	} else if strings.HasPrefix(key, claimPrefix) {
		s.claims.set(key, !deleted)
	} else if strings.HasPrefix(key, notePrefix) {
		s.notes.set(kv, deleted)
	} else if c, path := s.locate(key); c != nil {
		var v value
		if !deleted {
			v = c.read(path, kv, func(obj Object) { c.share(path, obj) })
		}
		c.apply(path, v, kv.ModRevision)
	}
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
func (c *Collection) read(path string, kv *mvccpb.KeyValue, share func(Object)) value {
	key := string(kv.Key)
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
	share(obj)
	return value{entry: newEntry(path, stored, obj, kv.ModRevision)}
}
