package openapi_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	explain "k8s.io/kubectl/pkg/explain/v2"
	kubectlopenapi "k8s.io/kubectl/pkg/util/openapi"
	"k8s.io/kubectl/pkg/validation"

	"github.com/proa-run/proa/internal/httpapi/openapi"
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/builtin"
)

var (
	deployment = kinds.Define(kinds.Names{GroupVersion: appsv1.SchemeGroupVersion, Kind: "Deployment", Plural: "deployments", Namespaced: true},
		kinds.Rules[*appsv1.Deployment]{Status: &kinds.Part[*appsv1.Deployment]{}, Scale: &kinds.Scale[*appsv1.Deployment]{}})
	replicaSet = kinds.Define(kinds.Names{GroupVersion: appsv1.SchemeGroupVersion, Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true},
		kinds.Rules[*appsv1.ReplicaSet]{})
	namespace = kinds.Define(kinds.Names{GroupVersion: corev1.SchemeGroupVersion, Kind: "Namespace", Plural: "namespaces"},
		kinds.Rules[*corev1.Namespace]{Parts: []kinds.Part[*corev1.Namespace]{{Name: "finalize", UpdateOnly: true}}})
	review = kinds.Define(kinds.Names{GroupVersion: authenticationv1.SchemeGroupVersion, Kind: "TokenReview", Plural: "tokenreviews"},
		kinds.Rules[*authenticationv1.TokenReview]{Traits: kinds.Traits{Question: true}})
)

func serve(t *testing.T, served ...*kinds.Kind) *discovery.DiscoveryClient {
	server := httptest.NewServer(openapi.Handler(func() []*kinds.Kind { return served }))
	t.Cleanup(server.Close)
	return discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
}

func TestKubectlLeavesValidationToTheServer(t *testing.T) {
	root := openapi3.NewRoot(serve(t, deployment, namespace).OpenAPIV3())
	verifier := resource.NewQueryParamVerifierV3(nil, serve(t, deployment).OpenAPIV3(), resource.QueryParamFieldValidation)
	if err := verifier.HasSupport(deployment.GroupVersionKind()); err != nil {
		t.Error(err)
	}
	apps, err := root.GVSpec(appsv1.SchemeGroupVersion)
	if err != nil {
		t.Fatal(err)
	}
	for _, sub := range []string{"", "/status", "/scale"} {
		patch := apps.Paths.Paths["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"+sub].Patch
		if patch.RequestBody.Content["application/strategic-merge-patch+json"] == nil {
			t.Errorf("deployments%s takes no strategic patch", sub)
		}
	}
	core, err := root.GVSpec(corev1.SchemeGroupVersion)
	if err != nil {
		t.Fatal(err)
	}
	if finalize := core.Paths.Paths["/api/v1/namespaces/{name}/finalize"]; finalize.Put == nil || finalize.Get != nil {
		t.Errorf("finalize should only be put: %+v", finalize)
	}
}

func TestKubectlExplains(t *testing.T) {
	client := serve(t, deployment, review).OpenAPIV3()
	for _, c := range []struct {
		kind        *kinds.Kind
		field, want string
	}{
		{deployment, "spec.strategy.type", "RollingUpdate"},
		{deployment, "spec.template.spec.containers.resources", "map[string]Quantity"},
		{review, "spec", "audiences"},
	} {
		var out bytes.Buffer
		err := explain.PrintModelDescription(strings.Split(c.field, "."), &out, client, c.kind.Resource(), false, 0, "plaintext")
		if err != nil || !strings.Contains(out.String(), c.want) {
			t.Errorf("explain %s.%s: error %v, and no %q in:\n%s", c.kind.Plural, c.field, err, c.want, &out)
		}
	}
}

func TestClientsValidateWithV2Protobuf(t *testing.T) {
	parser := kubectlopenapi.NewOpenAPIParser(serve(t, deployment))
	check := validation.NewSchemaValidation(resourcesOf{parser})
	const start = `{"apiVersion":"apps/v1","kind":"Deployment","spec":{"selector":{},"template":{},`
	if err := check.ValidateBytes([]byte(start + `"strategy":{"rollingUpdate":{"maxSurge":1,"maxUnavailable":"5%"}}}}`)); err != nil {
		t.Error(err)
	}
	if err := check.ValidateBytes([]byte(start + `"replicaz":1}}`)); err == nil || !strings.Contains(err.Error(), "replicaz") {
		t.Errorf("an unknown field gave the error %v", err)
	}
}

type resourcesOf struct {
	*kubectlopenapi.CachedOpenAPIParser
}

func (r resourcesOf) OpenAPISchema() (kubectlopenapi.Resources, error) { return r.Parse() }

func TestEveryBuiltInGroupIsDescribed(t *testing.T) {
	served := append(builtin.Kinds(builtin.Ranges{}), review)
	groups, err := serve(t, served...).OpenAPIV3().Paths()
	if err != nil || len(groups) == 0 {
		t.Fatalf("%d groups, error %v", len(groups), err)
	}
	for name, group := range groups {
		if _, err := group.Schema("application/com.github.proto-openapi.spec.v3@v1.0+protobuf"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func ask(h http.Handler, method, url string, header http.Header) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, url, nil)
	r.Header = header
	h.ServeHTTP(w, r)
	return w
}

func TestADocumentIsCachedUntilItsKindsChange(t *testing.T) {
	served := []*kinds.Kind{deployment, namespace}
	h := openapi.Handler(func() []*kinds.Kind { return served })
	urlOf := func(group string) string {
		var index struct {
			Paths map[string]struct{ ServerRelativeURL string }
		}
		if err := json.Unmarshal(ask(h, http.MethodGet, "/openapi/v3", nil).Body.Bytes(), &index); err != nil {
			t.Fatal(err)
		}
		return index.Paths[group].ServerRelativeURL
	}
	apps, core := urlOf("apis/apps/v1"), urlOf("api/v1")
	first := ask(h, http.MethodGet, apps, nil)
	if !strings.Contains(first.Header().Get("Cache-Control"), "immutable") || !json.Valid(first.Body.Bytes()) {
		t.Fatalf("%s: %d %v", apps, first.Code, first.Header())
	}
	known := http.Header{"If-None-Match": {first.Header().Get("Etag")}}
	if code := ask(h, http.MethodGet, apps, known).Code; code != http.StatusNotModified {
		t.Errorf("a known document gave %d", code)
	}

	served = append(served, replicaSet)
	if urlOf("apis/apps/v1") == apps || urlOf("api/v1") != core {
		t.Error("a new kind should change the hash of its group, and of no other")
	}
	stale := ask(h, http.MethodGet, apps, known)
	if stale.Header().Get("Cache-Control") != "" || !strings.Contains(stale.Body.String(), "replicasets") {
		t.Errorf("an old hash should get the new document, and not for keeps: %d %v", stale.Code, stale.Header())
	}
}

func TestRefusalsAreStatuses(t *testing.T) {
	h := openapi.Handler(func() []*kinds.Kind { return []*kinds.Kind{namespace} })
	for code, w := range map[int]*httptest.ResponseRecorder{
		http.StatusNotFound:         ask(h, http.MethodGet, "/openapi/v3/apis/apps/v1", nil),
		http.StatusMethodNotAllowed: ask(h, http.MethodPost, "/openapi/v2", nil),
		http.StatusNotAcceptable:    ask(h, http.MethodGet, "/openapi/v2", http.Header{"Accept": {"text/html"}}),
	} {
		var status metav1.Status
		if err := json.Unmarshal(w.Body.Bytes(), &status); err != nil || w.Code != code || int(status.Code) != code || status.Reason == "" {
			t.Errorf("want %d, got %d %s", code, w.Code, w.Body)
		}
	}
}
