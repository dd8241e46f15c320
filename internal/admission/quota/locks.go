package quota

import (
	"context"
	"sync"
)

// Locks gives each namespace a lock. A write holds it from its charge until its commit, and the
// controller while it recounts, so a recount never drops the charge of an object that it cannot
// see yet. The zero Locks is ready for use.
type Locks struct {
	mu   sync.Mutex
	held map[string]*lock
}

type lock struct {
	turn chan struct{}
	// users counts the holder and those that wait.
	users int
}

// Lock waits for a namespace's lock, or for ctx to end.
func (l *Locks) Lock(ctx context.Context, namespace string) (unlock func(), err error) {
	k := l.use(namespace, +1)
	select {
	case k.turn <- struct{}{}:
		return func() { <-k.turn; l.use(namespace, -1) }, nil
	case <-ctx.Done():
		l.use(namespace, -1)
		return nil, ctx.Err()
	}
}

func (l *Locks) use(namespace string, users int) *lock {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[string]*lock{}
	}
	k := l.held[namespace]
	if k == nil {
		k = &lock{turn: make(chan struct{}, 1)}
		l.held[namespace] = k
	}
	if k.users += users; k.users == 0 {
		delete(l.held, namespace)
	}
	return k
}
