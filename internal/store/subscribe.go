package store

import (
	"context"
	"sync"
)

// subscriber is a part of this program that follows a resource. Unlike a [Cursor] it has a queue
// and misses nothing, which is safe because it never waits for a network.
type subscriber struct {
	selector selector
	ready    chan struct{}
	// atOnce, if set, is called in place of queueing.
	atOnce func(Event)

	mu    sync.Mutex
	queue []Event
}

// Subscribe calls changed for each entry that q selects now, returns, and then calls it for every
// change, in order and from one goroutine, until ctx ends.
func (c *Collection) Subscribe(ctx context.Context, q Query, changed func(Event)) {
	s := &subscriber{selector: c.selector(q), ready: make(chan struct{}, 1)}
	c.mu.Lock()
	snap := c.latest(&s.selector)
	c.subscribers[s] = struct{}{}
	c.mu.Unlock()
	for _, e := range snap.collect(&s.selector, "", -1) {
		changed(Event{Revision: e.Revision, New: e})
	}
	c.store.tasks.Go(func() {
		s.deliver(ctx, c.store.life.Done(), changed)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.subscribers, s)
	})
}

// Mirror is Subscribe for an index that must never lag. changed runs while the collection is locked,
// for as long as the store is open.
func (c *Collection) Mirror(changed func(Event)) {
	s := &subscriber{selector: c.selector(Query{}), atOnce: changed}
	c.mu.Lock()
	defer c.mu.Unlock()
	snap := c.latest(&s.selector)
	for _, e := range snap.collect(&s.selector, "", -1) {
		changed(Event{Revision: e.Revision, New: e})
	}
	c.subscribers[s] = struct{}{}
}

func (s *subscriber) offer(event Event) {
	event, ok := s.selector.view(event)
	if !ok {
		return
	}
	if s.atOnce != nil {
		s.atOnce(event)
		return
	}
	s.mu.Lock()
	s.queue = append(s.queue, event)
	s.mu.Unlock()
	ring(s.ready)
}

func (s *subscriber) deliver(ctx context.Context, closed <-chan struct{}, changed func(Event)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-closed:
			return
		case <-s.ready:
		}
		s.mu.Lock()
		batch := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, event := range batch {
			if ctx.Err() != nil {
				return
			}
			changed(event)
		}
	}
}
