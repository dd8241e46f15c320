// Package loop owns what every long-running part shares: its environment, the one work loop with
// its queue and backoff, and the recording of Events.
package loop

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/client"
)

// Start is the shape of every part. It sets up its watches, starts its goroutines with [Env.Go]
// or [Loop.Start], and returns once the part is ready. The part stops when ctx ends.
type Start func(ctx context.Context, env *Env) error

// Env is what a part is given to run with. Nothing in it is process-wide.
type Env struct {
	// Name identifies the part in logs, in metrics and as the source of its Events.
	Name    string
	Client  client.Interface
	Clock   clock.WithTicker
	Log     *slog.Logger
	Metrics *Metrics

	tasks  sync.WaitGroup
	events recorder
}

// Go runs task in a goroutine that the part's owner waits for. The task must end with the
// context that the part was started with.
func (e *Env) Go(task func()) { e.tasks.Go(task) }

// Wait returns once every goroutine of the part has ended.
func (e *Env) Wait() { e.tasks.Wait() }

// Part is a named Start. The name is what `--disable` takes.
type Part struct {
	Name  string
	Start Start
}

// Run starts the part. It runs until stop is called, which returns once it has ended.
func (p Part) Run(env *Env) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	stop = sync.OnceFunc(func() {
		cancel()
		env.Wait()
	})
	if err := p.Start(ctx, env); err != nil {
		stop()
		return nil, fmt.Errorf("cannot start %s: %w", p.Name, err)
	}
	return stop, nil
}
