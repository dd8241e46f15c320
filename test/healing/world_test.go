// Package healing_test checks, against a real server, the promises of the controllers that keep a
// cluster in order: under concurrency, restarts and leaps of the clock, and on simulated nodes.
package healing_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/simulated"
)

const (
	namespace = metav1.NamespaceDefault
	// nudge is how far a test moves the clock at each look, while it waits for something that takes time.
	nudge = 5 * time.Second
)

var firstSeed = flag.Uint64("seed", 0, "the first seed of each property test")

func TestMain(m *testing.M) { clustertest.Main(m) }

// eachSeed runs a property with n seeds.
func eachSeed(t *testing.T, n uint64, property func(t *testing.T, random *rand.Rand)) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+n; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { property(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// world is a cluster whose clock the test can move.
type world struct {
	*cluster.Cluster
	t     *testing.T
	clock *loop.MovableClock
	local client.Interface
	api   kubernetes.Interface
}

func start(t *testing.T, nodes int, without ...string) *world {
	t.Parallel()
	w := &world{t: t, clock: &loop.MovableClock{}}
	w.Cluster = clustertest.Start(t, cluster.Config{Simulate: nodes, Disable: without, Clock: w.clock})
	w.local, w.api = w.Client("test"), kubernetes.NewForConfigOrDie(w.RESTConfig())
	w.await("the nodes take pods", func() bool {
		return count(w, untainted) == nodes || slices.Contains(without, "node-lifecycle")
	})
	return w
}

func (w *world) await(what string, cond func() bool) {
	w.t.Helper()
	clustertest.Eventually(w.t, what, cond)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// run starts a part that sees the cluster through wrap, if that is given.
func (w *world) run(name string, start loop.Start, wrap func(client.Interface) client.Interface) (stop func()) {
	w.t.Helper()
	stop, err := w.Run(loop.Part{Name: name, Start: func(ctx context.Context, env *loop.Env) error {
		if wrap != nil {
			env.Client = wrap(env.Client)
		}
		return start(ctx, env)
	}})
	w.must(err)
	return stop
}

func create[T client.Object](w *world, obj T) T {
	w.t.Helper()
	created, err := client.For[T](w.local).Create(w.t.Context(), obj)
	w.must(err)
	return created
}

func edit[T client.Object](w *world, obj T, subresource string, change func(T)) {
	w.t.Helper()
	_, err := client.For[T](w.local).Edit(w.t.Context(), obj, subresource, change)
	w.must(err)
}

func remove[T client.Object](w *world, obj T) {
	w.t.Helper()
	w.must(client.For[T](w.local).Delete(w.t.Context(), obj, metav1.DeleteOptions{}))
}

// latest returns the present state of obj, or nil.
func latest[T client.Object](w *world, obj T) T {
	now, _ := client.For[T](w.local).Get(client.KeyOf(obj))
	return now
}

func all[T client.Object](w *world) []T { return client.For[T](w.local).List(client.Query{}) }

func count[T client.Object](w *world, matches func(T) bool) int {
	return len(slices.DeleteFunc(all[T](w), func(obj T) bool { return !matches(obj) }))
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}}
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
}

func newService(name string) *corev1.Service {
	return &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{Selector: named(name).Labels, Ports: []corev1.ServicePort{{Port: 80}}}}
}

func newDeployment(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: named(name).Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: named(name).Labels}, Spec: newPod(name).Spec},
	}}
}

func newBudget(name string, minAvailable int) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: named(name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: named(name).Labels}, MinAvailable: new(intstr.FromInt(minAvailable)),
	}}
}

func serving(pod *corev1.Pod) bool { return podstate.Ready(pod) && pod.DeletionTimestamp == nil }

// deploy returns once an application with a Service is whole.
func (w *world) deploy(replicas int) {
	w.t.Helper()
	create(w, newService("web"))
	create(w, newDeployment("web", int32(replicas)))
	w.awaitWhole(replicas)
}

func (w *world) awaitWhole(replicas int) {
	w.t.Helper()
	w.await("the application is whole", func() bool { return count(w, serving) == replicas && w.readyEndpoints() == replicas })
}

func (w *world) node(name string) *corev1.Node {
	return latest(w, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// power switches a simulated node off or on.
func (w *world) power(name string, on bool) {
	w.t.Helper()
	edit(w, w.node(name), "", func(node *corev1.Node) {
		if delete(node.Annotations, simulated.Stopped); !on {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, simulated.Stopped, "true")
		}
	})
}
