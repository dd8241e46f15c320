package crd

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/crd/convert"
	"github.com/proa-run/proa/internal/store"
)

// A result counts as costOfByte times its JSON, which covers its maps, and costOfEntry beside.
const costOfByte, costOfEntry = 6, 512

// key names one state of one stored object, in one version, under one state of its definition.
type key struct {
	definition, from, to string
	uid                  types.UID
	revision             int64
}

type result struct {
	key   key
	entry *store.Entry
	made  time.Time
}

func (r *result) cost() int64 { return int64(costOfEntry + costOfByte*len(r.entry.JSON)) }

// flight is one batch that is being converted.
type flight struct {
	done    chan struct{}
	entries []*store.Entry
	err     error
}

// seat is a key's place in a flight.
type seat struct {
	*flight
	index int
}

// cache keeps the most recently used conversions, and lets concurrent misses share a call.
type cache struct {
	limit int64

	mu      sync.Mutex
	bytes   int64
	recent  list.List
	results map[key]*list.Element
	flying  map[key]seat
}

func newCache(limit int64) *cache {
	return &cache{limit: limit, results: map[key]*list.Element{}, flying: map[key]seat{}}
}

type worker func(ctx context.Context, missing []int) ([]*store.Entry, error)

// fetch returns the result for each key, and has work make those that are missing or older than a
// ttl other than 0. With an error, it returns the expired results that it has, and nil for the rest.
func (c *cache) fetch(ctx context.Context, keys []key, now time.Time, ttl time.Duration, work worker) (entries []*store.Entry, hits int, err error) {
	entries = make([]*store.Entry, len(keys))
	own, seats := &flight{done: make(chan struct{})}, map[int]seat{}
	var missing []int
	c.mu.Lock()
	for i, k := range keys {
		if element := c.results[k]; element != nil {
			r := element.Value.(*result)
			c.recent.MoveToFront(element)
			if entries[i] = r.entry; ttl == 0 || k.from == k.to || now.Sub(r.made) < ttl {
				continue
			}
		}
		if _, underWay := c.flying[k]; !underWay {
			c.flying[k], missing = seat{own, len(missing)}, append(missing, i)
		}
		seats[i] = c.flying[k]
	}
	c.mu.Unlock()
	if len(missing) > 0 {
		// Others may come to wait for it, so it outlives the request that began it.
		go c.fly(context.WithoutCancel(ctx), own, keys, missing, now, work)
	}
	var again []int
	for i, s := range seats {
		select {
		case <-s.done:
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
		switch {
		case s.err == nil:
			entries[i] = s.entries[s.index]
		case s.flight == own || convert.Down(s.err):
			if err == nil || convert.Down(err) {
				err = s.err
			}
		default:
			// The fault may lie with another object of that batch.
			again = append(again, i)
		}
	}
	if len(again) > 0 && err == nil {
		var made []*store.Entry
		made, err = work(ctx, again)
		for n, entry := range made {
			entries[again[n]] = entry
		}
	}
	return entries, len(keys) - len(missing), err
}

func (c *cache) fly(ctx context.Context, f *flight, keys []key, missing []int, now time.Time, work worker) {
	defer func() {
		if cause := recover(); cause != nil {
			f.err = fmt.Errorf("a conversion met a bug in proa: %v", cause)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for n, i := range missing {
			if delete(c.flying, keys[i]); f.err == nil {
				c.add(&result{keys[i], f.entries[n], now})
			}
		}
		close(f.done)
	}()
	f.entries, f.err = work(ctx, missing)
}

func (c *cache) add(r *result) {
	if former := c.results[r.key]; former != nil {
		c.drop(former)
	}
	c.results[r.key], c.bytes = c.recent.PushFront(r), c.bytes+r.cost()
	for c.bytes > c.limit {
		c.drop(c.recent.Back())
	}
}

func (c *cache) drop(element *list.Element) {
	r := c.recent.Remove(element).(*result)
	c.bytes -= r.cost()
	delete(c.results, r.key)
}

func (c *cache) size() float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return float64(c.bytes)
}
