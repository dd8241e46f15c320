package cluster

import (
	"context"
	"sync"

	"github.com/proa-run/proa/internal/election"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/store"
)

// leadership is the parts that only one server runs at a time.
type leadership struct {
	mu    sync.Mutex
	parts []loop.Part
	// fence is nil while another server leads.
	fence *store.Fence
	stops []func()
}

// elect returns once some server leads. If that is this one, its parts have started.
func (c *Cluster) elect(ctx context.Context) error {
	e, err := election.Start(ctx, election.Config{Store: c.store, Name: c.server.Name, Exists: c.server.Exists, Lead: c.lead, Log: c.config.Log})
	c.onStop(func() error { e.Stop(); return nil })
	// Among others, a failure is likely to be one of contact, and the election goes on.
	if c.server.HasPeers() && ctx.Err() == nil {
		return nil
	}
	return err
}

func (c *Cluster) lead(fence *store.Fence) (stop func(), err error) {
	l := &c.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fence = fence
	for _, part := range l.parts {
		if err := c.startLeading(part); err != nil {
			l.stop()
			return nil, err
		}
	}
	if c.server.HasPeers() {
		c.config.Log.Info("this server now runs the controllers and the scheduler")
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stop()
	}, nil
}

func (c *Cluster) startLeading(part loop.Part) error {
	stop, err := part.Run(c.env(part.Name, c.leadership.fence))
	if err == nil {
		c.leadership.stops = append(c.leadership.stops, stop)
	}
	return err
}

// stop ends the parts all at once, since each may be waiting for a write.
func (l *leadership) stop() {
	var stopping sync.WaitGroup
	for _, stop := range l.stops {
		stopping.Go(stop)
	}
	stopping.Wait()
	l.fence, l.stops = nil, nil
}

// whileLeading has parts run whenever this server leads. If it does now, they have started on return.
func (c *Cluster) whileLeading(parts ...loop.Part) error {
	l := &c.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parts = append(l.parts, parts...)
	for i := 0; i < len(parts) && l.fence != nil; i++ {
		if err := c.startLeading(parts[i]); err != nil {
			return err
		}
	}
	return nil
}
