package api

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/codec"
)

func TestAsUpstreamEveryErrorIsAStatusWithAReason(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("a", "")).is(201)
	for _, c := range []struct {
		code                       int
		reason, method, path, body string
		headers                    []string
	}{
		{400, "BadRequest", "POST", "~/configmaps", `{`, nil},
		{400, "BadRequest", "POST", "~/configmaps", `{"kind":"Pod"}`, nil},
		{400, "BadRequest", "POST", "~/configmaps?fieldValidation=Strict", `{"metadata":{"name":"b"},"dta":{}}`, nil},
		{400, "BadRequest", "PUT", "~/configmaps/a", `{"metadata":{"name":"b"}}`, nil},
		{403, "Forbidden", "DELETE", "/api/v1/namespaces/default", "", nil},
		{404, "NotFound", "GET", "~/configmaps/b", "", nil},
		{404, "NotFound", "GET", "~/configmaps/a/status", "", nil},
		{404, "NotFound", "POST", "/api/v1/namespaces/nowhere/configmaps", `{"metadata":{"name":"b"}}`, nil},
		{405, "MethodNotAllowed", "POST", "/api/v1/configmaps", `{}`, nil},
		{406, "NotAcceptable", "GET", "~/configmaps", "", []string{"Accept", "text/html"}},
		{409, "AlreadyExists", "POST", "~/configmaps", `{"metadata":{"name":"a"}}`, nil},
		{413, "RequestEntityTooLarge", "POST", "~/configmaps", strings.Repeat(" ", 3<<20+1), nil},
		{413, "RequestEntityTooLarge", "PATCH", "~/configmaps/a", "[" + strings.Repeat(`{"op":"remove","path":"/x"},`, 10_000) + `{"op":"remove","path":"/x"}]`, []string{"Content-Type", "application/json-patch+json"}},
		{415, "UnsupportedMediaType", "PATCH", "~/configmaps/a", `{}`, []string{"Content-Type", "application/json"}},
		{422, "Invalid", "POST", "~/configmaps", `{"metadata":{"name":"B"}}`, nil},
		{422, "Invalid", "PATCH", "~/configmaps/a", `{"metadata":{"uid":"other"}}`, nil},
	} {
		s.do(c.method, c.path, c.body, c.headers...).is(c.code).has("kind", "Status", "status", "Failure", "reason", c.reason, "code", fmt.Sprint(c.code))
	}
	if got := s.do("GET", "~/configmaps", nil).names(); got != "a" {
		t.Errorf("%q are stored", got)
	}
}

func TestAsUpstreamAnInvalidObjectHasEachWrongFieldNamed(t *testing.T) {
	s := start(t)
	wrong := deployment("d", -1)
	wrong.Spec.Template.Spec.Containers[0].Image = ""
	causes := s.do("POST", "~apps/deployments", wrong).is(422).get("details.causes")
	for _, path := range []string{`"spec.replicas"`, `"spec.template.spec.containers[0].image"`} {
		if !strings.Contains(causes, path) {
			t.Errorf("%s is not in %s", path, causes)
		}
	}
}

func TestAnUnknownFieldIsAWarningThatStaysText(t *testing.T) {
	s := start(t)
	created := s.do("POST", "~/configmaps", `{"metadata":{"name":"a"},"x\r\nInjected: yes":1}`).is(201)
	if warning := created.Header.Get("Warning"); !strings.Contains(warning, "unknown field") || created.Header.Get("Injected") != "" {
		t.Errorf("the headers are %v", created.Header)
	}
}

func TestRequestsPastALimitAreRefused(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("a", strings.Repeat("x", 1000))).is(201)
	s.do("GET", "~/configmaps?labelSelector="+strings.Repeat("a,", 20_000)+"a", nil).is(400)
	s.do("PATCH", "~/configmaps/a", strings.Repeat(`{"a":`, 5000)).is(400)
	s.do("PATCH", "~/configmaps/a", `{"metadata":{"finalizers":[`+strings.Repeat(`"a/b",`, 2000)+`"a/b"]}}`, "Content-Type", "application/strategic-merge-patch+json").is(413)
	var doubling []string
	for i := range 64 {
		doubling = append(doubling, fmt.Sprintf(`{"op":"copy","from":"/data","path":"/data/%d"}`, i))
	}
	s.do("PATCH", "~/configmaps/a", "["+strings.Join(doubling, ",")+"]", "Content-Type", "application/json-patch+json").is(422)
	crowd := s.do("POST", "~/pods", `{"metadata":{"name":"p"},"spec":{"containers":[`+strings.Repeat("{},", 5000)+"{}]}}").is(422)
	if len(crowd.text) > 1<<20 {
		t.Errorf("the refusal has %d bytes", len(crowd.text))
	}
}

func TestWideMapsAndLongListsAreRefusedInEveryForm(t *testing.T) {
	s := start(t)
	wide, long := configMap("wide", ""), configMap("long", "")
	for i := range codec.MaxMembers + 1 {
		wide.Data[fmt.Sprint(i)] = ""
	}
	s.do("POST", "~/configmaps", wide).is(413)
	s.do("POST", "~/configmaps", string(codec.AppendProtobuf(nil, wide.TypeMeta, must(wide.Marshal()))), "Content-Type", string(codec.Protobuf)).is(413)
	for i := range 2001 {
		long.Finalizers = append(long.Finalizers, fmt.Sprint("example.com/", i))
	}
	s.do("POST", "~/configmaps", long).is(201)
	const strategic = "application/strategic-merge-patch+json"
	s.do("PATCH", "~/configmaps/long", `{"metadata":{"finalizers":["a/b"]}}`, "Content-Type", strategic).is(413)
	s.do("PATCH", "~/configmaps/long", `{"metadata":{"labels":{"a":"b"}}}`, "Content-Type", strategic).is(200)
	s.do("PATCH", "~/configmaps/long", `{"metadata":{"finalizers":null}}`).is(200)
}

func TestAtTheQuotaCreatesAreRefusedAndDeletesWork(t *testing.T) {
	s := startWith(t, cluster.Config{StoreQuota: 3 << 20})
	mebibyte := strings.Repeat("x", 1<<20-1)
	held := configMap("a", mebibyte)
	held.Finalizers = []string{"example.com/hold"}
	s.do("POST", "~/configmaps", held).is(201)
	s.do("POST", "~/configmaps", configMap("b", mebibyte)).is(201)
	if message := s.do("POST", "~/configmaps", configMap("c", mebibyte)).is(500).get("message"); !strings.Contains(message, "--store-quota") {
		t.Errorf("the refusal says %q", message)
	}
	s.do("DELETE", "~/configmaps/a", nil).is(200)
	s.do("PATCH", "~/configmaps/a", `{"metadata":{"finalizers":null}}`).is(200)
	s.do("POST", "~/configmaps", configMap("c", mebibyte)).is(201)
}

func TestOnlyHealthAndVersionAnswerWithoutCredentials(t *testing.T) {
	admin := start(t)
	as := func(change func(*rest.Config)) *server {
		config := rest.AnonymousClientConfig(admin.config)
		change(config)
		return &server{t: t, config: config, http: must(rest.HTTPClientFor(config)), ns: admin.ns}
	}
	nobody := as(func(*rest.Config) {})
	for _, path := range []string{"/readyz", "/livez", "/healthz", "/version"} {
		nobody.do("GET", path, nil).is(200)
	}
	for _, path := range []string{"/", "/api", "/apis", "/metrics", "/openapi/v3", "/nowhere", "~/secrets", "~/pods/p/log", "/readyz/../metrics", "/version/../api/v1/secrets"} {
		nobody.do("GET", path, nil).is(403).has("reason", "Forbidden")
	}
	nobody.do("POST", "~/configmaps", configMap("a", "")).is(403)
	as(func(c *rest.Config) { c.BearerToken = "guess" }).do("GET", "/readyz", nil).is(401).has("reason", "Unauthorized")

	// Another cluster's administrator presents a certificate whatever the server asks for.
	other := clustertest.Start(t, cluster.Config{}).RESTConfig()
	foreign, transport := must(tls.X509KeyPair(other.CertData, other.KeyData)), must(rest.TLSConfigFor(nobody.config))
	transport.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign, nil }
	nobody.http = &http.Client{Transport: &http.Transport{TLSClientConfig: transport}}
	nobody.do("GET", "~/secrets", nil).is(401)
}
