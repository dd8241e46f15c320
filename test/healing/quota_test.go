package healing_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
)

// limit returns a quota once it is in force.
func (w *world) limit(name corev1.ResourceName, n int64) *corev1.ResourceQuota {
	quota := create(w, &corev1.ResourceQuota{ObjectMeta: named(string(name)), Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{name: *resource.NewQuantity(n, resource.DecimalSI)},
	}})
	w.await("the quota is in force", func() bool { return len(latest(w, quota).Status.Used) > 0 })
	return quota
}

func podOfCPUs(name string, n int64) *corev1.Pod {
	pod := newPod(name)
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(n, resource.DecimalSI)}
	return pod
}

func cpusOf(pod *corev1.Pod) int64 {
	if pod == nil {
		return 0
	}
	return pod.Spec.Containers[0].Resources.Requests.Cpu().Value()
}

func TestConcurrentCreatesFillAQuotaExactly(t *testing.T) {
	w := start(t, 0)
	quota := w.limit(corev1.ResourcePods, 25)
	var creators sync.WaitGroup
	for i := range 64 {
		creators.Go(func() {
			// Each name is tried twice, so that charges must also be given back.
			_, err := w.api.CoreV1().Pods(namespace).Create(t.Context(), newPod(fmt.Sprint("p", i/2)), metav1.CreateOptions{})
			if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsAlreadyExists(err) {
				t.Error(err)
			}
		})
	}
	creators.Wait()
	if pods, used := len(all[*corev1.Pod](w)), latest(w, quota).Status.Used.Pods().Value(); pods != 25 || used != 25 {
		t.Errorf("%d pods exist and %d are charged, want 25", pods, used)
	}
}

// Deletions make the controller recount while creates are charged but not yet stored.
func TestAQuotaIsNeverExceededUnderChurn(t *testing.T) {
	const cpus = 12
	w := start(t, 0)
	quota, pods := w.limit(corev1.ResourceCPU, cpus), client.For[*corev1.Pod](w.local)
	w.limit(corev1.ResourcePods, 8)
	var used int64
	w.must(pods.Watch(t.Context(), client.Query{}, func(old, cur *corev1.Pod) {
		if used += cpusOf(cur) - cpusOf(old); used > cpus {
			t.Errorf("pods request %d CPUs, of %d", used, cpus)
		}
	}))
	var users sync.WaitGroup
	for seed := range uint64(8) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(seed, *firstSeed))
			for range 40 {
				_, err := pods.Create(t.Context(), podOfCPUs(fmt.Sprint("p", random.IntN(40)), 1+random.Int64N(3)))
				if existing := pods.List(client.Query{}); apierrors.IsForbidden(err) && len(existing) > 0 && random.IntN(3) == 0 {
					err = pods.Delete(t.Context(), existing[random.IntN(len(existing))], metav1.DeleteOptions{})
				}
				if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsAlreadyExists(err) {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()
	var total int64
	for _, pod := range all[*corev1.Pod](w) {
		total += cpusOf(pod)
	}
	w.await("the quota shows what is used", func() bool { return latest(w, quota).Status.Used.Cpu().Value() == total })
}

func TestADryRunIsJudgedButNotCharged(t *testing.T) {
	w := start(t, 0)
	quota := latest(w, w.limit(corev1.ResourceCPU, 2))
	dryRun := func(cpus int64) error {
		_, err := w.api.CoreV1().Pods(namespace).Create(t.Context(), podOfCPUs("p", cpus), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	w.must(dryRun(2))
	if err := dryRun(3); !apierrors.IsForbidden(err) || latest(w, quota).ResourceVersion != quota.ResourceVersion {
		t.Errorf("got %v, and the quota %v", err, latest(w, quota).Status)
	}
}

func TestAFullQuotaLetsADeadNodesPodsBeReplaced(t *testing.T) {
	w := start(t, 2)
	w.limit(corev1.ResourcePods, 4)
	w.deploy(4)
	node := all[*corev1.Pod](w)[0].Spec.NodeName
	w.kill(node)
	w.await("the application is whole", func() bool {
		w.clock.Advance(nudge)
		return count(w, func(pod *corev1.Pod) bool { return serving(pod) && !on(node)(pod) }) == 4
	})
}

func TestANamespaceSaysWhyItLacksItsRootCA(t *testing.T) {
	w := start(t, 0)
	bundle := &corev1.ConfigMap{ObjectMeta: named("kube-root-ca.crt")}
	w.await("it is published", func() bool { return latest(w, bundle) != nil })
	quota := w.limit(corev1.ResourceConfigMaps, 0)
	remove(w, latest(w, bundle))
	w.await("an Event names the quota", func() bool {
		return count(w, func(e *corev1.Event) bool {
			return e.InvolvedObject.Kind == "Namespace" && strings.Contains(e.Message, "exceeded quota")
		}) > 0
	})
	remove(w, quota)
	w.await("it comes back", func() bool { w.clock.Advance(nudge); return latest(w, bundle) != nil })
}
