// Package scheduling is the running scheduler: it follows the cluster, queues the pods that wait,
// has the engine decide on each, and carries the decisions out. One goroutine owns the model and
// the queue. Every write runs beside it, and reports back through the inbox.
package scheduling

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/profile"
)

// writers bounds the bindings that are being written. The store commits concurrent ones together.
const writers = 256

type scheduler struct {
	ctx      context.Context
	env      *loop.Env
	pods     client.Typed[*corev1.Pod]
	set      *profile.Set
	metrics  *metrics
	reporter *reporter
	writing  chan struct{}
	inbox    inbox

	// The rest is the owner's alone.
	cluster *model.Cluster
	engine  engine.Engine
	random  *rand.Rand
	changes []model.Change
	queue
	// onVolumes holds the pods whose binding waits for their claims.
	onVolumes map[*waiter]*volumeWait
	attempts  uint64
}

// New returns the part that schedules the pods of a configuration's profiles. A wrong
// configuration is an error here, before anything has started.
func New(file *profile.File, plugins []profile.Registration) (loop.Start, error) {
	s := &scheduler{
		writing: make(chan struct{}, writers), inbox: inbox{bell: make(chan struct{}, 1)},
		cluster: model.New(), random: rand.New(rand.NewPCG(rand.Uint64(), 0)), onVolumes: map[*waiter]*volumeWait{},
	}
	var err error
	s.set, err = profile.Build(file, plugins, func() { s.inbox.post(s.retryRejected) })
	return s.start, err
}

func (s *scheduler) start(ctx context.Context, env *loop.Env) error {
	s.ctx, s.env, s.pods = ctx, env, client.For[*corev1.Pod](env.Client)
	s.engine.Cluster, s.cluster.Changed = s.cluster, func(change model.Change) { s.changes = append(s.changes, change) }
	s.metrics, s.reporter = s.newMetrics(), newReporter(ctx, env)
	s.initQueue(s.order(), s.metrics.pending)
	// No pod is placed before all that are bound have been counted.
	for i, resource := range model.Sources() {
		err := env.Client.Watch(ctx, resource, client.Query{}, func(old, cur client.Object) {
			s.inbox.post(func() { s.observe(old, cur) })
		})
		if optional := i > 1 && apierrors.IsNotFound(err); err != nil && !optional {
			return fmt.Errorf("cannot watch %s: %w", resource.Resource, err)
		}
	}
	env.Go(s.run)
	return nil
}

func (s *scheduler) run() {
	defer s.metrics.unregister()
	for s.ctx.Err() == nil {
		for _, do := range s.inbox.take() {
			do()
			s.spreadNews()
		}
		if w := s.next(); w != nil {
			s.attempt(w)
			s.spreadNews()
			continue
		}
		select {
		case <-s.inbox.bell:
		case <-s.ctx.Done():
		}
	}
}

// observe takes in one change of the cluster.
func (s *scheduler) observe(old, cur client.Object) {
	if old != nil && (cur == nil || cur.GetUID() != old.GetUID()) {
		if pod, ok := old.(*corev1.Pod); ok {
			s.dismiss(client.KeyOf(pod))
		}
		s.cluster.Delete(old)
	}
	if cur != nil {
		s.cluster.Set(cur)
		if pod, ok := cur.(*corev1.Pod); ok {
			s.follow(pod)
		}
	}
}

// inbox takes work for the owner from any goroutine, without making it wait.
type inbox struct {
	mu   sync.Mutex
	work []func()
	bell chan struct{}
}

func (b *inbox) post(do func()) {
	b.mu.Lock()
	b.work = append(b.work, do)
	b.mu.Unlock()
	select {
	case b.bell <- struct{}{}:
	default:
	}
}

func (b *inbox) take() []func() {
	b.mu.Lock()
	defer b.mu.Unlock()
	work := b.work
	b.work = nil
	return work
}
