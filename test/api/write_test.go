package api

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-run/proa/internal/cluster/clustertest"
)

const protobuf = "application/vnd.kubernetes.protobuf"

func withoutKind(message interface{ Marshal() ([]byte, error) }) string {
	return "k8s\x00" + string(must((&runtime.Unknown{Raw: must(message.Marshal())}).Marshal()))
}

func TestAsUpstreamABodyNeedNotSayItsKind(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", `{"metadata":{"name":"json"}}`).is(201).has("kind", "ConfigMap", "apiVersion", "v1")
	s.do("POST", "~/configmaps", withoutKind(configMap("proto", "1")), "Content-Type", protobuf).is(201).has("kind", "ConfigMap", "data.v", "1")
	s.do("DELETE", "~/configmaps/proto", withoutKind(metav1.NewPreconditionDeleteOptions("other")), "Content-Type", protobuf).is(409)
	s.do("DELETE", "~/configmaps/proto", withoutKind(&metav1.DeleteOptions{}), "Content-Type", protobuf).is(200).has("kind", "Status", "status", "Success")
}

func TestAsUpstreamAStalePutConflictsAndAnEmptyOneKeepsTheRevision(t *testing.T) {
	s := start(t)
	created := s.do("POST", "~apps/deployments", deployment("d", 1)).is(201)
	for _, path := range []string{"~apps/deployments/d", "~apps/deployments/d/status"} {
		s.do("PUT", path, string(created.text)).is(200).has("metadata.resourceVersion", created.version())
	}
	s.do("PUT", "~apps/deployments/d", strings.Replace(string(created.text), `"replicas":1`, `"replicas":2`, 1)).is(200).has("metadata.uid", created.get("metadata.uid"))
	for _, path := range []string{"~apps/deployments/d", "~apps/deployments/d/status"} {
		s.do("PUT", path, string(created.text)).is(409).has("reason", "Conflict")
	}
}

func TestAsUpstreamSpecAndStatusAreWrittenApart(t *testing.T) {
	s := start(t)
	d, path := deployment("d", 1), "~apps/deployments/d"
	d.Status.Replicas, d.Finalizers = 5, []string{"example.com/hold"}
	s.do("POST", "~apps/deployments", d).is(201).has("status", "{}", "metadata.generation", "1")
	const both = `{"spec":{"replicas":%d},"status":{"replicas":%[1]d}}`
	s.do("PATCH", path, fmt.Sprintf(both, 2)).has("spec.replicas", "2", "status", "{}", "metadata.generation", "2")
	s.do("PATCH", path+"/status", fmt.Sprintf(both, 3)).has("spec.replicas", "2", "status.replicas", "3", "metadata.generation", "2")
	s.do("PATCH", path, `{"metadata":{"labels":{"a":"b"}}}`).has("metadata.generation", "2")
	s.do("PATCH", path, `{"metadata":{"annotations":{"a":"b"}}}`).has("metadata.generation", "3")
	s.do("PATCH", path+"/scale", `{"spec":{"replicas":4}}`).has("kind", "Scale", "spec.replicas", "4", "status.replicas", "3", "status.selector", "app=d")
	s.do("DELETE", path, nil).is(200).has("spec.replicas", "4", "metadata.generation", "5")
}

func TestAsUpstreamANodeKeepsItsStatusAndMergesConditionsByType(t *testing.T) {
	s := start(t)
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: "A", Status: "True"}, {Type: "B", Status: "True"}}
	s.do("POST", "/api/v1/nodes", node).is(201)
	patched := must(s.CoreV1().Nodes().PatchStatus(t.Context(), s.ns, []byte(`{"status":{"conditions":[{"type":"B","status":"False"}]}}`)))
	if c := patched.Status.Conditions; len(c) != 2 || c[0].Status != "True" || c[1].Status != "False" {
		t.Errorf("the conditions are %v", c)
	}
	s.do("DELETE", "/api/v1/nodes/"+s.ns, nil).is(200)
}

func TestAsUpstreamApplyCreatesOwnsAndConflicts(t *testing.T) {
	s := start(t)
	const path = "~apps/deployments/d"
	created := s.apply(path, "one", deployment("d", 1)).is(201)
	// The owners' times are in seconds, and a later one must not count as a change.
	began := time.Now().Unix()
	clustertest.Eventually(t, "the next second", func() bool { return time.Now().Unix() > began })
	s.apply(path, "one", deployment("d", 1)).is(200).has("metadata.resourceVersion", created.version())
	s.do("PUT", path, deployment("d", 1)).is(200).has("metadata.managedFields", created.get("metadata.managedFields"))

	s.apply(path, "two", deployment("d", 2)).is(409).has("reason", "Conflict")
	const scale = `{"apiVersion":"autoscaling/v1","kind":"Scale","metadata":{"name":"d"},"spec":{"replicas":3}}`
	s.apply(path+"/scale", "two", scale).is(409)
	s.apply(path+"/scale", "two&force=true", scale).is(200)
	if causes := s.apply(path, "one", deployment("d", 1)).is(409).get("details.causes"); !strings.Contains(causes, ".spec.replicas") {
		t.Errorf("the conflict's causes are %s", causes)
	}
	const status = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, status: {replicas: %d}}"
	s.apply(path+"/status", "one", fmt.Sprintf(status, 1)).is(200).has("status.replicas", "1", "spec.replicas", "3")
	s.apply(path+"/status", "two", fmt.Sprintf(status, 2)).is(409)
}

func TestAsUpstreamAnObjectGoesWithItsLastFinalizer(t *testing.T) {
	s := start(t)
	const path = "~/configmaps/a"
	s.do("POST", "~/configmaps", `{"metadata":{"name":"a","finalizers":["a/one","a/two"]}}`).is(201)
	since := s.do("DELETE", path, nil).is(200).has("kind", "ConfigMap").get("metadata.deletionTimestamp")
	if since == "" {
		t.Fatal("there is no deletionTimestamp")
	}
	s.do("PATCH", path, `{"metadata":{"deletionTimestamp":null,"finalizers":["a/one"]}}`).is(200).has("metadata.deletionTimestamp", since)
	s.do("PATCH", path, `{"metadata":{"finalizers":["a/one","a/new"]}}`).is(422)
	s.do("PATCH", path, `{"metadata":{"finalizers":null}}`).is(200)
	s.do("GET", path, nil).is(404)
}

func TestAsUpstreamAGracePeriodOnlyShrinks(t *testing.T) {
	s := start(t)
	s.do("POST", "~/pods", pod("p", "")).is(201)
	s.do("POST", "~/pods/p/binding", `{"metadata":{"name":"p"},"target":{"name":"n"}}`).is(201)
	s.do("POST", "~/pods/p/binding", `{"metadata":{"name":"p"},"target":{"name":"m"}}`).is(409)
	s.do("DELETE", "~/pods/p?gracePeriodSeconds=600", nil).has("spec.nodeName", "n", "metadata.deletionGracePeriodSeconds", "600")
	s.do("DELETE", "~/pods/p?gracePeriodSeconds=900", nil).has("metadata.deletionGracePeriodSeconds", "600")
	s.do("DELETE", "~/pods/p?gracePeriodSeconds=300", nil).has("metadata.deletionGracePeriodSeconds", "300")
	s.do("DELETE", "~/pods/p?gracePeriodSeconds=0", nil).is(200)
	s.do("GET", "~/pods/p", nil).is(404)
}

func TestAsUpstreamPropagationPoliciesBecomeFinalizers(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("a", "")).is(201)
	s.do("DELETE", "~/configmaps/a", `{"propagationPolicy":"Orphan"}`).has("metadata.finalizers", `["orphan"]`)
	s.do("DELETE", "~/configmaps/a", nil).has("metadata.finalizers", `["orphan"]`)
	s.do("DELETE", "~/configmaps/a?propagationPolicy=Foreground", nil).has("metadata.finalizers", `["foregroundDeletion"]`)
	s.do("DELETE", "~/configmaps/a?propagationPolicy=Background", nil).has("kind", "Status")
}

func TestAsUpstreamADryRunStoresNothing(t *testing.T) {
	s := start(t)
	stored := s.do("POST", "~/configmaps", configMap("a", "1")).is(201)
	if name := s.do("POST", "~/configmaps?dryRun=All", `{"metadata":{"generateName":"b-"}}`).is(201).get("metadata.name"); len(name) != len("b-12345") {
		t.Errorf("the generated name is %q", name)
	}
	s.do("POST", "~/configmaps?dryRun=All", configMap("a", "2")).is(409)
	s.do("PUT", "~/configmaps/a?dryRun=All", configMap("a", "2")).has("data.v", "2")
	s.do("DELETE", "~/configmaps/a?dryRun=All", nil).is(200)
	s.do("DELETE", "~/configmaps", `{"dryRun":["All"]}`).is(200)
	s.do("GET", "~/configmaps/a", nil).has("metadata.resourceVersion", stored.version())
	if got := s.do("GET", "~/configmaps", nil).names(); got != "a" {
		t.Errorf("%q are stored", got)
	}
}

func TestAsUpstreamConcurrentPatchesAllLand(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("a", "")).is(201)
	var wg sync.WaitGroup
	for i := range 24 {
		wg.Go(func() { s.do("PATCH", "~/configmaps/a", fmt.Sprintf(`{"data":{"k%d":""}}`, i)) })
	}
	wg.Wait()
	if data := must(s.CoreV1().ConfigMaps(s.ns).Get(t.Context(), "a", metav1.GetOptions{})).Data; len(data) != 25 {
		t.Errorf("the data is %v", data)
	}
}
