//go:build peers

package clients_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/test/upstream"
)

var (
	// complaint matches klog's errors and warnings.
	complaint = regexp.MustCompile(`^[EFW]\d{4} `)
	// lostRace matches right answers to a controller whose cache lags: its write is stale, or the
	// Deployment's objects have been deleted meanwhile.
	lostRace = regexp.MustCompile(`the object has been modified|\\"web[-a-z0-9]*\\" not found`)
)

func TestUpstreamControllersRollOutADeployment(t *testing.T) {
	u := newUser(t, cluster.Config{Simulate: 2, Disable: []string{"scheduler", "controllers"}})
	attached, err := upstream.Attach(t.Context(), t.TempDir(), u.kubeconfig, upstream.Options{
		ControllerManager: true, Scheduler: true,
		// This one reads a ConfigMap that only upstream's API server writes.
		ControllerManagerFlags: []string{"--controllers=*,-legacy-serviceaccount-token-cleaner-controller"},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer attached.Stop()

	u.succeeds("kubectl create namespace shop")
	u.succeeds("kubectl -n shop apply -f", u.file(deployment("web", "web:1", "")))
	u.succeeds("kubectl -n shop expose deployment web --port 80")
	u.succeeds("kubectl -n shop rollout status deployment/web")
	u.succeeds("kubectl -n shop set image deployment/web web=web:2")
	u.succeeds("kubectl -n shop rollout status deployment/web")
	clustertest.Eventually(t, "only the new pods are left, and serve", func() bool {
		return u.succeeds("kubectl -n shop get pods -o=jsonpath={..spec.containers[*].image}") == "web:2 web:2" &&
			u.succeeds("kubectl -n shop get endpointslices -o=jsonpath={..conditions.ready}") == "true true"
	})
	u.mentions("Successfully assigned", "kubectl -n shop get events")
	// The garbage collector and the namespace controller reach every served kind.
	u.succeeds("kubectl -n shop delete deployment web --cascade=foreground")
	u.succeeds("kubectl delete namespace shop")

	attached.Stop()
	for _, program := range attached.Daemons {
		log, err := os.ReadFile(program.Log)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(log)) {
			if complaint.MatchString(line) && !lostRace.MatchString(line) {
				t.Error(strings.TrimSpace(line))
			}
		}
	}
}
