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
	proxies.AppendCertsFromPEM([]byte(admin.get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").is(200).field("data.requestheader-client-ca-file")))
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
	admin.post(service, fmt.Sprintf(`{metadata: {name: v1.zoo.example.com}, spec: {group: zoo.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
 insecureSkipTLSVerify: true, service: {namespace: default, name: zoo, port: %d}}}`, server.Listener.Addr().(*net.TCPAddr).Port)).is(201)
	becomes := func(reason string) {
		t.Helper()
		admin.eventually(reason, func() bool {
			admin.clock.Advance(5 * time.Second)
			return admin.get(service+"/v1.zoo.example.com").field("status.conditions.0.reason") == reason
		})
	}
	becomes("ServiceNotFound")
	admin.post(core+"services", "{metadata: {name: zoo}, spec: {type: ExternalName, externalName: localhost}}").is(201)
	becomes("Passed")
	admin.get("/apis").is(200, "zoo.example.com/v1")
	admin.get("/apis/zoo.example.com/v1").is(200, "Lion")

	keeper := admin.bearing(admin.token("default", "expirationSeconds: 1000000"))
	keeper.get(lions).is(403)
	admin.grant("system:serviceaccount:default:default", "{verbs: [list], apiGroups: [zoo.example.com], resources: [lions]}")
	seen := keeper.do("GET", lions, "", "X-Remote-Extra-Scope", "all").is(200, `"X-Remote-User":["system:serviceaccount:default:default"]`, "system:serviceaccounts")
	if seen.field("Authorization")+seen.field("X-Remote-Extra-Scope") != "" {
		t.Errorf("the server got %s", seen.text)
	}
	admin.get(lions+"/away").is(503, "redirects")

	server.Close()
	becomes("FailedDiscoveryCheck")
	admin.get(lions).is(503)
	admin.do("GET", "/apis", "", "Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList").is(200, `"freshness":"Stale"`)
	admin.post("/api/v1/namespaces", named("brief")).is(201)
	admin.do("DELETE", "/api/v1/namespaces/brief", "").is(200)
	admin.eventually("a namespace still goes", func() bool { return admin.get("/api/v1/namespaces/brief").code == 404 })
	admin.do("DELETE", service+"/v1.zoo.example.com", "").is(200)
	admin.eventually("the group is gone", func() bool { return admin.get(lions).code == 404 })
}
