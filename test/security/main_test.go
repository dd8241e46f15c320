package security

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/test/ask"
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
	ask.Client
	*cluster.Cluster
	clock *loop.MovableClock
}

func start(t *testing.T, security cluster.Security) user {
	t.Parallel()
	return startWith(t, cluster.Config{Security: security})
}

func startWith(t *testing.T, config cluster.Config) user {
	u := user{Client: ask.Client{T: t}, clock: &loop.MovableClock{}}
	config.Clock = u.clock
	u.Cluster = clustertest.Start(t, config)
	return u.with(u.RESTConfig())
}

func (u user) with(config *rest.Config) user {
	u.Client = ask.New(u.T, config)
	return u
}

func (u user) as(name string, groups ...string) user {
	return u.with(must(u.UserConfig(name, groups...)))
}

// bearing returns a user with only a token, or with nothing.
func (u user) bearing(token string) user {
	config := rest.AnonymousClientConfig(u.REST)
	config.BearerToken = token
	return u.with(config)
}

func (u user) whoami() ask.Answer {
	return u.Post("/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}")
}

func (u user) eventually(what string, cond func() bool) {
	u.Helper()
	clustertest.Eventually(u, what, cond)
}

// grant gives a user some rules in the whole cluster.
func (u user) grant(name, rules string) {
	u.Helper()
	role := u.Post(rbac+"clusterroles", "{metadata: {generateName: granted-}, rules: ["+rules+"]}").Is(201).Field("metadata.name")
	u.Post(rbac+"clusterrolebindings", fmt.Sprintf("{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %q}]}", role, name)).Is(201)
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

func kubeconfigOf(t *testing.T, server *httptest.Server, authority string) string {
	return writeFile(t, fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '%s', certificate-authority-data: %s}}]}", server.URL, authority))
}
