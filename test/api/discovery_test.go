package api

import (
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/openapi3"
)

func TestAsUpstreamKubectlFindsWhatItNeedsInOpenAPI(t *testing.T) {
	s := start(t)
	verifier := resource.NewQueryParamVerifierV3(dynamic.NewForConfigOrDie(s.config), s.OpenAPIV3(), resource.QueryParamFieldValidation)
	if err := verifier.HasSupport(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}); err != nil {
		t.Error(err)
	}
	core := must(openapi3.NewRoot(s.OpenAPIV3()).GVSpec(schema.GroupVersion{Version: "v1"}))
	if core.Components.Schemas["io.k8s.api.core.v1.Pod"].Extensions["x-kubernetes-group-version-kind"] == nil {
		t.Error("the pod's schema does not say its kind")
	}
	if v2 := must(s.OpenAPISchema()); len(v2.GetDefinitions().GetAdditionalProperties()) < 100 {
		t.Error("OpenAPI v2, as protobuf, lacks definitions")
	}
}

func TestAsUpstreamAggregatedDiscoveryAnswersInTheAskedVersionOrPlainly(t *testing.T) {
	s := start(t)
	aggregated := func(version string) string {
		return "application/json;g=apidiscovery.k8s.io;v=" + version + ";as=APIGroupDiscoveryList"
	}
	asked := s.do("GET", "/apis", nil, "Accept", aggregated("v2")+",application/json").has("apiVersion", "apidiscovery.k8s.io/v2")
	if got := asked.Header.Get("Content-Type"); got != aggregated("v2") {
		t.Errorf("the content type is %s", got)
	}
	s.do("GET", "/apis", nil, "Accept", aggregated("v2"), "If-None-Match", asked.Header.Get("ETag")).is(304)
	s.do("GET", "/apis", nil, "Accept", aggregated("v2beta1")+",application/json").has("kind", "APIGroupList")

	served := func(legacy bool) (names []string) {
		client := discovery.NewDiscoveryClientForConfigOrDie(s.config)
		client.UseLegacyDiscovery = legacy
		_, lists, _ := client.ServerGroupsAndResources()
		for _, list := range lists {
			for _, r := range list.APIResources {
				names = append(names, list.GroupVersion+" "+r.Name+" "+r.Kind+" "+strings.Join(slices.Sorted(slices.Values(r.Verbs)), ","))
			}
		}
		slices.Sort(names)
		return names
	}
	if plain, nested := served(true), served(false); !slices.Equal(plain, nested) || !slices.Contains(plain, "apps/v1 deployments/scale Scale get,patch,update") {
		t.Errorf("the two forms differ:\n%v\n%v", plain, nested)
	}
}

func TestTheVersionIsNoPreRelease(t *testing.T) {
	version := must(semver.ParseTolerant(must(start(t).ServerVersion()).GitVersion))
	if len(version.Pre) > 0 || version.Minor != 37 || !slices.Equal(version.Build, []string{"proa"}) {
		t.Errorf("the version is %s", version)
	}
}

func TestHealthAndMetricsUseUpstreamsNames(t *testing.T) {
	s := start(t)
	s.do("GET", "~/made-up", nil).is(404)
	if verbose := string(s.do("GET", "/readyz?verbose", nil).is(200).text); !strings.Contains(verbose, "[+]etcd ok\n") {
		t.Errorf("/readyz says %s", verbose)
	}
	metrics := string(s.do("GET", "/metrics", nil).is(200).text)
	for _, want := range []string{
		`apiserver_request_total{code="201",component="apiserver",dry_run="",group="",resource="namespaces",scope="resource",subresource="",verb="POST",version="v1"} 1`,
		`apiserver_storage_objects{resource="namespaces"} 5`, "apiserver_request_duration_seconds_bucket{", "workqueue_depth{", "go_goroutines ",
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(metrics, "made-up") {
		t.Error("a client's text became a label")
	}
}
