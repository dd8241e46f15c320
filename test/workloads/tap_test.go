package workloads_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// tap stands between a controller and the real client, to count its calls and to cut it off.
type tap struct {
	client.Interface
	// reads counts calls and the objects that they return; writes counts attempts.
	reads, writes atomic.Int64
	// fuse is the number of the last write that arrives, though its answer is lost. 0 is none.
	fuse int64
	// refuse, if set, may refuse a create.
	refuse func(client.Object) error
	// asked holds the name of each resource that an object was read from.
	asked sync.Map
}

func (t *tap) Get(r client.Resource, key client.Key) (client.Object, bool) {
	t.reads.Add(1)
	t.asked.Store(r.Resource, true)
	return t.Interface.Get(r, key)
}

func (t *tap) List(r client.Resource, q client.Query) []client.Object {
	objects := t.Interface.List(r, q)
	t.reads.Add(int64(1 + len(objects)))
	return objects
}

var errCutOff = errors.New("the test has cut this controller off")

func (t *tap) write(do func() error) error {
	n := t.writes.Add(1)
	if t.fuse == 0 || n < t.fuse {
		return do()
	}
	if n == t.fuse {
		return errors.Join(do(), errCutOff)
	}
	return errCutOff
}

func (t *tap) blown() bool { return t.fuse > 0 && t.writes.Load() >= t.fuse }

func (t *tap) Create(ctx context.Context, r client.Resource, obj client.Object) (created client.Object, err error) {
	if t.refuse != nil {
		if err := t.refuse(obj); err != nil {
			return nil, err
		}
	}
	err = t.write(func() error { created, err = t.Interface.Create(ctx, r, obj); return err })
	return created, err
}

func (t *tap) Update(ctx context.Context, r client.Resource, subresource string, obj client.Object) (updated client.Object, err error) {
	err = t.write(func() error { updated, err = t.Interface.Update(ctx, r, subresource, obj); return err })
	return updated, err
}

func (t *tap) Delete(ctx context.Context, r client.Resource, key client.Key, options metav1.DeleteOptions) error {
	return t.write(func() error { return t.Interface.Delete(ctx, r, key, options) })
}

// run starts a controller behind a tap.
func (w *world) run(start loop.Start, t *tap) (stop func()) {
	w.Helper()
	stop, err := w.cluster.Run(loop.Part{Name: "tested", Start: func(ctx context.Context, env *loop.Env) error {
		t.Interface, env.Client = env.Client, t
		return start(ctx, env)
	}})
	w.must(err)
	return stop
}

// mortal is a controller that dies at a random write, again and again.
type mortal struct {
	w     *world
	start loop.Start
	tap   *tap
	stop  func()
}

func (w *world) runMortal(start loop.Start) *mortal {
	m := &mortal{w: w, start: start}
	m.restart()
	return m
}

// restart draws from the world's random numbers at moments that vary, so a seed fixes the mix of
// a run but not its every move.
func (m *mortal) restart() {
	m.tap = &tap{fuse: 1 + m.w.random.Int64N(24)}
	m.stop = m.w.run(m.start, m.tap)
}

// revive starts the controller anew if it has died.
func (m *mortal) revive() {
	if m.tap.blown() {
		m.stop()
		m.restart()
	}
}

// without does something behind the controller's back. A bound can be judged exactly only if
// what moves it does not race with the decisions that keep to it.
func (m *mortal) without(do func()) {
	m.stop()
	do()
	m.restart()
}
