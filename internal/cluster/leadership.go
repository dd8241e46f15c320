package cluster

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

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
	// The first part makes the namespaces that others write to.
	if err = c.startLeading(l.parts[:1]); err == nil {
		err = c.startLeading(l.parts[1:])
	}
	if err != nil {
		l.stop()
		return nil, err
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

// startLeading starts parts side by side, since each reads all that it will look after.
func (c *Cluster) startLeading(parts []loop.Part) error {
	l := &c.leadership
	stops := make([]func(), len(parts))
	var starts errgroup.Group
	for i, part := range parts {
		starts.Go(func() (err error) {
			stops[i], err = part.Run(c.env(part.Name, l.fence))
			return err
		})
	}
	err := starts.Wait()
	l.stops = append(l.stops, slices.DeleteFunc(stops, func(stop func()) bool { return stop == nil })...)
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
	if l.parts = append(l.parts, parts...); l.fence == nil {
		return nil
	}
	return c.startLeading(parts)
}
