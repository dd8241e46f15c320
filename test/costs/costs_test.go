// Package costs guards what makes proa fast and small, with counts and not with times. Its tests run
// one at a time, since they count what the whole process allocates, the client's share included.
// The bounds of requests and replicas are about a quarter above what was measured.
package costs

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/test/ask"
)

const (
	pods     = "/api/v1/namespaces/default/pods"
	template = `"spec":{"containers":[{"name":"web","image":"web:1","ports":[{"containerPort":8080}],"env":[{"name":"MODE","value":"fast"}],
"resources":{"requests":{"cpu":"100m","memory":"64Mi"}},"readinessProbe":{"httpGet":{"path":"/ready","port":8080}}}]}`
	asJSON, asProtobuf = "application/json", "application/vnd.kubernetes.protobuf"
)

// start leaves out clustertest's check of shared objects, which costs more than all else.
func start(t *testing.T, config cluster.Config) (*cluster.Cluster, ask.Client) {
	config.DataDir, config.Listen = t.TempDir(), "127.0.0.1:0"
	c, err := cluster.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Stop() })
	rest := c.RESTConfig()
	rest.DisableCompression = true
	return c, ask.New(t, rest)
}

func atMost(t *testing.T, what string, got, bound float64) {
	t.Helper()
	if t.Logf("%s: %.1f", what, got); got > bound {
		t.Errorf("that is more than %g", bound)
	}
}

func allocations(runs int, work func(i int)) float64 {
	i := 0
	return testing.AllocsPerRun(runs, func() { work(i); i++ })
}

func TestWhatARequestAllocates(t *testing.T) {
	const n = 500
	_, admin := start(t, cluster.Config{Disable: []string{"scheduler", "controllers", "ServiceAccount"}})
	atMost(t, "a create", allocations(n-1, func(i int) {
		admin.Do("POST", pods, fmt.Sprintf(`{"metadata":{"name":"p%d"},%s}`, i, template), "Content-Type", asJSON).Is(201)
	}), 790)
	patch := func(i int) {
		admin.Do("PATCH", fmt.Sprint(pods, "/p", i%n), fmt.Sprintf(`{"metadata":{"labels":{"l":"%d"}}}`, i)).Is(200)
	}
	alone := allocations(n-1, patch)
	atMost(t, "a patch", alone, 720)
	for _, format := range []string{asJSON, asProtobuf} {
		// The transfer takes less than one for each object, and encoding it again would take several.
		atMost(t, "each object of a list in "+format, allocations(10, func(int) { admin.Do("GET", pods, "", "Accept", format).Is(200) })/n, 1.5)
		atMost(t, "a get in "+format, allocations(n, func(int) { admin.Do("GET", pods+"/p0", "", "Accept", format).Is(200) }), 150)
	}

	const watchers = 200
	from := admin.Get(pods).Field("metadata.resourceVersion")
	for i := range watchers {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("%s%s?watch=1&resourceVersion=%s&labelSelector=other=%d", admin.REST.Host, pods, from, i), nil)
		response, err := admin.HTTP.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
	}
	// One that is woken copies the changes, to look at them.
	atMost(t, "a patch, for each watcher of something else", (allocations(n-1, func(i int) { patch(n + i) })-alone)/watchers, 0.5)
}

func TestWhatAReplicaCosts(t *testing.T) {
	const n = 2000
	c, admin := start(t, cluster.Config{Simulate: 20, Retention: 200 * time.Millisecond})
	heap := func() float64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return float64(memory.HeapAlloc)
	}
	deploy := func(name string, replicas int) {
		const deployments = "/apis/apps/v1/namespaces/default/deployments"
		admin.Post(deployments, fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"replicas":%d,"selector":{"matchLabels":{"a":%[1]q}},"template":{"metadata":{"labels":{"a":%[1]q}},%[3]s}}}`, name, replicas, template)).Is(201)
		clustertest.Eventually(t, "all are ready", func() bool {
			return admin.Get(deployments+"/"+name).Field("status.readyReplicas") == fmt.Sprint(replicas)
		})
	}
	// The first one pays for what is made once.
	deploy("first", 1)
	before, changes := heap(), c.Server().Store.Collection("pods").Changes()
	deploy("many", n)
	atMost(t, "writes to a pod until it runs", float64(c.Server().Store.Collection("pods").Changes()-changes)/n, 3.1)
	past := fmt.Sprint(pods, "?limit=1&resourceVersionMatch=Exact&resourceVersion=", c.Server().Store.Revision())
	admin.Do("DELETE", pods+"?labelSelector=a=first", "").Is(200)
	clustertest.Eventually(t, "the history has gone", func() bool { return admin.Get(past).Code == 410 })
	atMost(t, "kilobytes held for a running pod, with its Events", (heap()-before)/n/1000, 18)
}
