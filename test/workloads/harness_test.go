// Package workloads_test checks the promises of the workload controllers against a real server:
// that their bounds hold at every write, whatever happens to them, and what their work costs.
package workloads_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/loop"
)

const (
	namespace = metav1.NamespaceDefault
	seeds     = 6
	// moves is how many random things happen in one run.
	moves = 80
)

var firstSeed = flag.Int("seed", 0, "the first seed of each property test")

func TestMain(m *testing.M) { clustertest.Main(m) }

// world is a cluster without controllers, a scheduler or nodes. The test starts or plays them.
type world struct {
	*testing.T
	cluster *cluster.Cluster
	client  client.Interface
	pods    client.Typed[*corev1.Pod]
	clock   clock.WithTicker
	random  *rand.Rand
}

func newWorld(t *testing.T, clock clock.WithTicker) *world {
	c := clustertest.Start(t, cluster.Config{
		Clock: clock, Disable: []string{"controllers", "scheduler", "nodes"}, Keep: []string{"serviceaccount"},
		// The tests make writes fail on purpose.
		Log: slog.New(slog.DiscardHandler),
	})
	local := c.Client("test")
	return &world{T: t, cluster: c, client: local, pods: client.For[*corev1.Pod](local), clock: clock}
}

// eachSeed runs a property in several worlds, each with its own random moves.
func eachSeed(t *testing.T, property func(w *world, seed int)) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, &loop.MovableClock{})
			w.random = rand.New(rand.NewPCG(uint64(seed), 0))
			property(w, seed)
		})
	}
}

func (w *world) advance(d time.Duration) { w.clock.(*loop.MovableClock).Advance(d) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// won reports whether a write went through. It may lose a race with a controller, and nothing else.
func (w *world) won(err error) bool {
	w.Helper()
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		w.must(err)
	}
	return err == nil
}

func (w *world) await(what string, cond func() bool) {
	w.Helper()
	clustertest.Eventually(w, what, cond)
}

func create[T client.Object](w *world, obj T) T {
	w.Helper()
	created, err := client.For[T](w.client).Create(w.Context(), obj)
	w.must(err)
	return created
}

func edit[T client.Object](w *world, obj T, change func(T)) T {
	w.Helper()
	edited, err := client.For[T](w.client).Edit(w.Context(), latest(w, obj), "", change)
	w.must(err)
	return edited
}

func latest[T client.Object](w *world, obj T) T {
	now, _ := client.For[T](w.client).Get(client.KeyOf(obj))
	return now
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func selectorOf(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func templateOf(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "v0"}}},
	}
}

// someImage draws from few, so that templates come back.
func (w *world) someImage() string { return fmt.Sprint("v", w.random.IntN(3)) }

func imageOf(spec corev1.PodSpec) string { return spec.Containers[0].Image }
