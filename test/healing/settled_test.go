package healing_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/client"
)

// versions returns the state of all objects but the heartbeats.
func (w *world) versions() sets.Set[string] {
	versions := sets.New[string]()
	for _, r := range w.local.Resources() {
		if r.Kind == "Lease" || r.Kind == "Node" {
			continue
		}
		for _, obj := range w.local.List(r.Resource, client.Query{}) {
			versions.Insert(r.Kind + " " + obj.GetName() + " " + obj.GetResourceVersion())
		}
	}
	return versions
}

// Some of these objects can never converge, and must lie still all the same.
func TestASettledClusterWritesNothingButHeartbeats(t *testing.T) {
	w := start(t, 2)
	w.limit(corev1.ResourcePods, 10)
	w.deploy(3)
	budget, a := create(w, newBudget("web", 1)), create(w, newAutoscaler("web"))
	create(w, newClaim("unbound"))
	w.awaitReason(a, "FailedGetResourceMetric")
	w.await("the budget is counted", func() bool { return latest(w, budget).Status.DisruptionsAllowed == 2 })

	before, quietSince := w.versions(), w.clock.Now()
	w.await("ten minutes pass without a write", func() bool {
		w.clock.Advance(nudge)
		if now := w.versions(); !now.Equal(before) {
			t.Log("written:", sets.List(now.Difference(before)))
			before, quietSince = now, w.clock.Now()
		}
		return w.clock.Since(quietSince) > 10*time.Minute
	})
}
