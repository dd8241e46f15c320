package healing_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/disruption"
)

func (w *world) evict(pod *corev1.Pod, options *metav1.DeleteOptions) error {
	return client.For[*corev1.Pod](w.local).Post(w.t.Context(), "eviction", &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options,
	})
}

func TestABudgetIsNeverOverdrawn(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, random *rand.Rand) {
		w := start(t, 2, "disruption")
		replicas := 6 + random.IntN(6)
		floor := replicas - 1 - random.IntN(3)
		w.deploy(replicas)
		create(w, newBudget("web", floor))
		lowest := w.lowWater()

		var granted atomic.Int64
		stop := func() {}
		w.await("enough evictions are granted", func() bool {
			// The controller restarts while eight clients evict, some of them the same pod.
			var evictors sync.WaitGroup
			pods := all[*corev1.Pod](w)
			for range 8 {
				pod := pods[random.IntN(len(pods))]
				evictors.Go(func() {
					if err := w.evict(pod, nil); err == nil && serving(pod) {
						granted.Add(1)
					} else if err != nil && !apierrors.IsTooManyRequests(err) && !apierrors.IsNotFound(err) {
						t.Error(err)
					}
				})
			}
			if random.IntN(4) == 0 {
				stop()
				stop = w.run("disruption", disruption.Start, nil)
			}
			evictors.Wait()
			return granted.Load() >= 30
		})
		w.awaitWhole(replicas)
		if lowest() < floor {
			t.Errorf("at worst %d pods served, though the budget keeps %d", lowest(), floor)
		}
	})
}

func TestAnEvictionThatDeletesNothingSpendsNothing(t *testing.T) {
	w := start(t, 1)
	w.deploy(2)
	budget := create(w, newBudget("web", 1))
	w.await("the budget has room", func() bool { return latest(w, budget).Status.DisruptionsAllowed == 1 })
	budget, pod := latest(w, budget), all[*corev1.Pod](w)[0]

	w.must(w.evict(pod, &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	if err := w.evict(pod, metav1.NewPreconditionDeleteOptions("another")); !apierrors.IsConflict(err) {
		t.Errorf("with another pod's UID: got %v, want a conflict", err)
	}
	if err := w.evict(newPod("absent"), nil); !apierrors.IsNotFound(err) {
		t.Errorf("for no pod: got %v, want not found", err)
	}
	if latest(w, budget).ResourceVersion != budget.ResourceVersion || !serving(latest(w, pod)) {
		t.Error("the budget or the pod was written")
	}
}

func TestABudgetThatIsNotCountedYetRefusesAndSaysWhenToRetry(t *testing.T) {
	w := start(t, 1, "disruption")
	w.deploy(2)
	create(w, newBudget("web", 0))
	err := w.evict(all[*corev1.Pod](w)[0], nil)
	if _, retry := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || !retry || !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		t.Errorf("got %#v", err)
	}
}
