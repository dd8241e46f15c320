package workloads_test

import (
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/cronjob"
	"github.com/proa-run/proa/internal/controller/daemonset"
	"github.com/proa-run/proa/internal/controller/deployment"
	"github.com/proa-run/proa/internal/controller/job"
	"github.com/proa-run/proa/internal/controller/replicaset"
	"github.com/proa-run/proa/internal/controller/statefulset"
	"github.com/proa-run/proa/internal/loop"
)

// controllers is keyed by the resource that each one works on.
var controllers = map[string]loop.Start{
	"deployments": deployment.Start, "replicasets": replicaset.Start, "replicationcontrollers": replicaset.StartReplication,
	"statefulsets": statefulset.Start, "daemonsets": daemonset.Start, "jobs": job.Start, "cronjobs": cronjob.Start,
}

func (w *world) runAll() (taps map[string]*tap, stop func()) {
	taps = map[string]*tap{}
	var stops []func()
	for resource, start := range controllers {
		taps[resource] = &tap{}
		stops = append(stops, w.run(start, taps[resource]))
	}
	return taps, func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// oneOfEach creates workloads of one pod each, and returns how many ready pods each reports, by app.
func (w *world) oneOfEach() map[string]func() int32 {
	create(w, newNode(0))
	// No label index narrows this selector.
	broad := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpExists}}}
	d := create(w, &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{Selector: selectorOf("web"), Template: templateOf("web")}})
	rs := create(w, &appsv1.ReplicaSet{ObjectMeta: named("broad"), Spec: appsv1.ReplicaSetSpec{Selector: broad, Template: templateOf("broad")}})
	rc := create(w, &corev1.ReplicationController{ObjectMeta: named("old"), Spec: corev1.ReplicationControllerSpec{Template: ptr.To(templateOf("old"))}})
	set, ds, j := create(w, newStatefulSet("db", 1)), create(w, newDaemonSet("agent")), create(w, newJob("work", 1))
	create(w, &batchv1.CronJob{ObjectMeta: named("tick"), Spec: batchv1.CronJobSpec{Schedule: "@every 24h", JobTemplate: batchv1.JobTemplateSpec{Spec: newJob("tick", 1).Spec}}})
	ready := map[string]func() int32{
		"web":   func() int32 { return latest(w, d).Status.ReadyReplicas },
		"broad": func() int32 { return latest(w, rs).Status.ReadyReplicas },
		"old":   func() int32 { return latest(w, rc).Status.ReadyReplicas },
		"db":    func() int32 { return latest(w, set).Status.ReadyReplicas },
		"agent": func() int32 { return latest(w, ds).Status.NumberReady },
		"work":  func() int32 { return ptr.Deref(latest(w, j).Status.Ready, 0) },
	}
	for app, count := range ready {
		w.await(app+" is ready", func() bool { w.tend(); return count() == 1 })
	}
	return ready
}

func TestSettledWorkloadsWriteNothing(t *testing.T) {
	w := newWorld(t, &loop.MovableClock{})
	_, stop := w.runAll()
	w.oneOfEach()
	stop()
	w.advance(time.Hour)
	// A controller that starts plans every object. Stopping it waits for the passes that have begun.
	taps, stop := w.runAll()
	for resource, tap := range taps {
		w.await(resource+" are planned", func() bool { _, asked := tap.asked.Load(resource); return asked })
	}
	stop()
	for resource, tap := range taps {
		if n := tap.writes.Load(); n > 0 {
			t.Errorf("the controller of %s wrote %d times", resource, n)
		}
	}
}

var largeCluster = flag.Int("pods", 1000, "the number of pods among which the cost of a change is held against that among 100")

// Half of the pods belong to one DaemonSet and half to one Deployment, and a pod of each changes.
func TestOnePodsChangeCostsTheSameInALargeCluster(t *testing.T) {
	w := newWorld(t, &loop.MovableClock{})
	taps, _ := w.runAll()
	ready := w.oneOfEach()
	subjects := w.list(serving)
	flipAll := func() {
		for _, pod := range subjects {
			for n, state := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue} {
				w.report(pod, corev1.PodRunning, state)
				w.await(pod.Name+" is counted", func() bool { return ready[pod.Labels["app"]]() == int32(n) })
			}
		}
		_, err := client.For[*corev1.Node](w.client).Edit(w.Context(), latest(w, newNode(0)), "status", func(node *corev1.Node) { node.Status.NodeInfo.BootID += "x" })
		w.must(err)
	}
	cost := func(from, to int) (reads int64) {
		w.growDaemonSet(from/2, to/2)
		web := edit(w, &appsv1.Deployment{ObjectMeta: named("web")}, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(to / 2)) })
		w.await("the Deployment has its pods", func() bool { return latest(w, web).Status.Replicas == int32(to/2) })
		// Changes are seen in order, so after this the growth has been digested.
		flipAll()
		for _, tap := range taps {
			reads -= tap.reads.Load()
		}
		for range 5 {
			flipAll()
		}
		for _, tap := range taps {
			reads += tap.reads.Load()
		}
		return reads
	}
	small, large := cost(2, 100), cost(100, *largeCluster)
	t.Logf("60 changes read %d objects among 100 pods, and %d among %d", small, large, *largeCluster)
	// How many passes a change takes varies with timing. A scan of one workload at each of its changes would add thousands.
	if large > 2*small {
		t.Error("the cost grows with the cluster")
	}
}

// growDaemonSet adds nodes, and waits for their pods.
func (w *world) growDaemonSet(from, to int) {
	var writers errgroup.Group
	writers.SetLimit(64)
	for n := from + 1; n <= to; n++ {
		writers.Go(func() error {
			_, err := client.For[*corev1.Node](w.client).Create(w.Context(), newNode(n))
			return err
		})
		if n%1000 == 0 || n == to {
			w.must(writers.Wait())
			w.await("every node has its pod", func() bool { return latest(w, newDaemonSet("agent")).Status.CurrentNumberScheduled == int32(n) })
		}
	}
}

// With the clock stopped no backoff ends, so every attempt beyond the first few would be a spin.
func TestARefusedWorkloadNeitherSpinsNorDelaysAnother(t *testing.T) {
	w := newWorld(t, clocktesting.NewFakeClock(time.Now()))
	var attempts atomic.Int64
	w.run(replicaset.Start, &tap{refuse: func(obj client.Object) error {
		if obj.GetLabels()["app"] != "refused" {
			return nil
		}
		return apierrors.NewForbidden(corev1.Resource("pods"), fmt.Sprint("refused-", attempts.Add(1)), errors.New("by the test"))
	}})
	newSet := func(name string, replicas int32) *appsv1.ReplicaSet {
		return create(w, &appsv1.ReplicaSet{ObjectMeta: named(name), Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selectorOf(name), Template: templateOf(name)}})
	}
	refused := newSet("refused", 400)
	w.await("the set says why", func() bool { return len(latest(w, refused).Status.Conditions) == 1 })
	other := newSet("other", 100)
	w.await("the other set has its pods", func() bool { return latest(w, other).Status.Replicas == 100 })
	if n := attempts.Load(); n > 3 {
		t.Errorf("%d pods were tried", n)
	}
}
