package security

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/loop"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	core  = "/api/v1/namespaces/default/"
	rbac  = "/apis/rbac.authorization.k8s.io/v1/"
	rules = "/apis/admissionregistration.k8s.io/v1/"
)

// user is a client of a cluster. The first is its administrator.
type user struct {
	*testing.T
	*cluster.Cluster
	clock  *loop.MovableClock
	config *rest.Config
	http   *http.Client
}

func start(t *testing.T, security cluster.Security) user {
	t.Parallel()
	return startWith(t, cluster.Config{Security: security})
}

func startWith(t *testing.T, config cluster.Config) user {
	u := user{T: t, clock: &loop.MovableClock{}}
	config.Clock = u.clock
	u.Cluster = clustertest.Start(t, config)
	return u.with(u.RESTConfig())
}

func (u user) with(config *rest.Config) user {
	u.config, u.http = config, must(rest.HTTPClientFor(config))
	return u
}

func (u user) as(name string, groups ...string) user {
	return u.with(must(u.UserConfig(name, groups...)))
}

// bearing returns a user with only a token, or with nothing.
func (u user) bearing(token string) user {
	config := rest.AnonymousClientConfig(u.config)
	config.BearerToken = token
	return u.with(config)
}

type answer struct {
	*testing.T
	what, text string
	code       int
	header     http.Header
}

// do sends YAML or JSON. Headers come as names and values.
func (u user) do(method, path, body string, headers ...string) answer {
	request := must(http.NewRequestWithContext(u.Context(), method, u.config.Host+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", cmp.Or(map[string]string{"PATCH": "application/merge-patch+json"}[method], "application/yaml"))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := u.http.Do(request)
	if err != nil {
		return answer{u.T, method + " " + path, err.Error(), 0, nil}
	}
	defer response.Body.Close()
	return answer{u.T, method + " " + path, string(must(io.ReadAll(response.Body))), response.StatusCode, response.Header}
}

func (u user) get(path string) answer        { return u.do("GET", path, "") }
func (u user) post(path, body string) answer { return u.do("POST", path, body) }
func (u user) whoami() answer {
	return u.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}")
}

func (u user) eventually(what string, cond func() bool) {
	u.Helper()
	clustertest.Eventually(u, what, cond)
}

// is checks the code, and that the body or the warnings hold some words.
func (a answer) is(code int, words ...string) answer {
	a.Helper()
	if a.code != code {
		a.Fatalf("%s: got %d, want %d: %.600s", a.what, a.code, code, a.text)
	}
	for _, word := range words {
		if !strings.Contains(a.text+a.field("message")+fmt.Sprint(a.header["Warning"]), word) {
			a.Errorf("%s: %q is not in %.1500s %v", a.what, word, a.text, a.header["Warning"])
		}
	}
	return a
}

func (a answer) field(path string) string { return gjson.Get(a.text, path).String() }

// grant gives a user some rules in the whole cluster.
func (u user) grant(name, rules string) {
	u.Helper()
	role := u.post(rbac+"clusterroles", "{metadata: {generateName: granted-}, rules: ["+rules+"]}").is(201).field("metadata.name")
	u.post(rbac+"clusterrolebindings", fmt.Sprintf("{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %q}]}", role, name)).is(201)
}

func named(name string) string { return "{metadata: {name: " + name + "}}" }

func pod(name, more string) string {
	return "{metadata: {name: " + name + "}, spec: {containers: [{name: main, image: app}], " + more + "}}"
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// serve starts an HTTPS server, and returns it with its authority in base64.
func serve(t *testing.T, handler http.Handler) (*httptest.Server, string) {
	isolate.Require(t)
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func kubeconfigOf(t *testing.T, server *httptest.Server, authority string) string {
	return writeFile(t, fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '%s', certificate-authority-data: %s}}]}", server.URL, authority))
}
