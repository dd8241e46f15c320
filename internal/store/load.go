package store

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/store/etcd"
)

const (
	// The store is read in about loadPages pages of at least loadPage keys, and decoded in runs of loadRun.
	loadPages = 40
	loadPage  = 2000
	loadRun   = 64
)

// load fills the cache with the whole store, as of one revision.
func (s *Store) load(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	if !s.engine.Alone() {
		asking, cancel = context.WithTimeout(ctx, contactPatience)
		defer cancel()
	}
	revision, err := s.latest(asking)
	if err != nil && asking.Err() != nil && !s.engine.Alone() {
		err = ErrCutOff
	}
	if err == nil {
		err = s.loadNotes(ctx, revision)
	}
	if err != nil {
		return err
	}
	l := loader{store: s, values: map[*Collection]map[string]value{}}
	claimed := map[string]bool{}
	l.decoders.SetLimit(2 * runtime.GOMAXPROCS(0))
	err = s.scan(ctx, firstKey, firstKey, revision, func(kv *mvccpb.KeyValue) error {
		if string(kv.Key) == epochKey {
			s.epoch.Store(kv.ModRevision)
		} else if bytes.HasPrefix(kv.Key, []byte(claimPrefix)) {
			claimed[string(kv.Key)] = true
		} else if l.run = append(l.run, kv); len(l.run) == loadRun {
			l.decode()
		}
		return nil
	})
	l.decode()
	if err := errors.Join(err, l.decoders.Wait()); err != nil {
		return err
	}
	s.claims.replace(claimed)
	s.collections.replace(l.values, revision)
	s.advance(revision)
	return nil
}

// loader decodes runs of neighbouring keys. That is most of a start, so every core takes part.
type loader struct {
	store    *Store
	run      []*mvccpb.KeyValue
	decoders errgroup.Group

	mu     sync.Mutex
	values map[*Collection]map[string]value
}

func (l *loader) decode() {
	run := l.run
	l.run = nil
	l.decoders.Go(func() error {
		var last Object
		for _, kv := range run {
			c, path := l.store.locate(string(kv.Key))
			if c == nil {
				continue
			}
			v := c.read(path, kv, func(obj Object) {
				if last != nil {
					codec.Share(obj, last)
				}
				last = obj
			})
			l.mu.Lock()
			if l.values[c] == nil {
				l.values[c] = map[string]value{}
			}
			l.values[c][path] = v
			l.mu.Unlock()
		}
		return nil
	})
}

// loadNotes comes before any Secret is read: the notes say which keys that takes, and who may have them.
func (s *Store) loadNotes(ctx context.Context, revision int64) error {
	all := map[string]note{}
	var keys *mvccpb.KeyValue
	err := s.scan(ctx, notePrefix, clientv3.GetPrefixRangeEnd(notePrefix), revision, func(kv *mvccpb.KeyValue) error {
		if all[string(kv.Key)] = (note{kv.Value, kv.ModRevision}); string(kv.Key) == notePrefix+keysNote {
			keys = kv
		}
		return nil
	})
	if err != nil {
		return err
	}
	if s.notes.replace(all); keys == nil {
		return nil
	}
	return s.followKeys(ctx, keys)
}

// scan visits the keys from one up to another, or to the last if that is firstKey.
func (s *Store) scan(ctx context.Context, from, to string, revision int64, visit etcd.Visitor) error {
	for more, limit := true, int64(loadPage); more; {
		page, err := s.get(ctx, from, clientv3.WithRange(to), clientv3.WithLimit(limit), clientv3.WithRev(revision))
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			if err := visit(kv); err != nil {
				return err
			}
		}
		// etcd counts all the rest for each page, so their number must not grow with the store.
		if more, limit = page.More, max(limit, page.Count/loadPages); more {
			from = string(page.Kvs[len(page.Kvs)-1].Key) + firstKey
		}
	}
	return nil
}
