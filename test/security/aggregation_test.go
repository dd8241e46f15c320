package security

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/isolate"
)

func TestAnAggregatedAPIIsProxiedAndItsDeathIsReported(t *testing.T) {
	isolate.Require(t)
	admin := start(t, cluster.Security{})
	proxies := x509.NewCertPool()
	proxies.AppendCertsFromPEM([]byte(admin.Get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").Is(200).Field("data.requestheader-client-ca-file")))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/apis/zoo.example.com/v1":
			_, _ = io.WriteString(w, `{"resources":[{"name":"lions","kind":"Lion","verbs":["list"]}]}`)
		case "/apis/zoo.example.com/v1/lions/away":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		default:
			_ = json.NewEncoder(w).Encode(r.Header)
		}
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: proxies}
	server.StartTLS()
	t.Cleanup(server.Close)

	const service, lions = "/apis/apiregistration.k8s.io/v1/apiservices", "/apis/zoo.example.com/v1/lions"
	admin.Post(service, fmt.Sprintf(`{metadata: {name: v1.zoo.example.com}, spec: {group: zoo.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
 insecureSkipTLSVerify: true, service: {namespace: default, name: zoo, port: %d}}}`, server.Listener.Addr().(*net.TCPAddr).Port)).Is(201)
	becomes := func(reason string) {
		t.Helper()
		admin.eventually(reason, func() bool {
			admin.clock.Advance(5 * time.Second)
			return admin.Get(service+"/v1.zoo.example.com").Field("status.conditions.0.reason") == reason
		})
	}
	becomes("ServiceNotFound")
	admin.Post(core+"services", "{metadata: {name: zoo}, spec: {type: ExternalName, externalName: localhost}}").Is(201)
	becomes("Passed")
	admin.Get("/apis").Is(200, "zoo.example.com/v1")
	admin.Get("/apis/zoo.example.com/v1").Is(200, "Lion")

	keeper := admin.bearing(admin.token("default", "expirationSeconds: 1000000"))
	keeper.Get(lions).Is(403)
	admin.grant("system:serviceaccount:default:default", "{verbs: [list], apiGroups: [zoo.example.com], resources: [lions]}")
	seen := keeper.Do("GET", lions, "", "X-Remote-Extra-Scope", "all").Is(200, `"X-Remote-User":["system:serviceaccount:default:default"]`, "system:serviceaccounts")
	if seen.Field("Authorization")+seen.Field("X-Remote-Extra-Scope") != "" {
		t.Errorf("the server got %s", seen.Text)
	}
	admin.Get(lions+"/away").Is(503, "redirects")

	server.Close()
	becomes("FailedDiscoveryCheck")
	admin.Get(lions).Is(503)
	admin.Do("GET", "/apis", "", "Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList").Is(200, `"freshness":"Stale"`)
	admin.Post("/api/v1/namespaces", named("brief")).Is(201)
	admin.Do("DELETE", "/api/v1/namespaces/brief", "").Is(200)
	admin.eventually("a namespace still goes", func() bool { return admin.Get("/api/v1/namespaces/brief").Code == 404 })
	admin.Do("DELETE", service+"/v1.zoo.example.com", "").Is(200)
	admin.eventually("the group is gone", func() bool { return admin.Get(lions).Code == 404 })
}
