// Package servers tests several servers in one process: joining, keys, backups and damaged files.
// What needs a process to be killed, or a network to be cut, is in test/faults.
package servers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/election"
	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/test/ask"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

const (
	core   = "/api/v1/namespaces/default/"
	leader = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/" + election.LeaseName
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// server is a running one, and its administrator.
type server struct {
	*cluster.Cluster
	ask.Client
	config cluster.Config
}

func start(t *testing.T, config cluster.Config) server {
	t.Helper()
	if config.DataDir == "" {
		config.DataDir = t.TempDir()
	}
	c := clustertest.Start(t, config)
	return server{c, ask.New(t, c.RESTConfig()), config}
}

// refusal returns why a server does not start.
func refusal(t *testing.T, config cluster.Config) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	config.DataDir, config.Listen = cmp.Or(config.DataDir, t.TempDir()), "127.0.0.1:0"
	c, err := cluster.Start(ctx, config)
	if err == nil {
		must(0, c.Stop())
	}
	return fmt.Sprint(err)
}

func holds(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%q is not in %q", want, got)
	}
}

func (s server) name() string { return s.Server().Name }

func (s server) token(role string) string {
	return s.Post(fleet.TokensPath, fmt.Sprintf(`{"life": %d, "role": %q}`, time.Hour, role)).Is(200).Field("token")
}

// joining returns the config of a server that joins this one.
func (s server) joining(config cluster.Config) cluster.Config {
	config.Join, config.Token = s.REST.Host, s.token("server")
	return config
}

func three(t *testing.T, config cluster.Config) (a, b, c server) {
	a = start(t, config)
	b = start(t, a.joining(config))
	return a, b, start(t, b.joining(config))
}

func (s server) stop() { must(0, s.Stop()) }

// again starts the server as before.
func (s server) again() server { return start(s.T, s.config) }

func (s server) eventually(path, field, want string) {
	s.Helper()
	clustertest.Eventually(s.T, fmt.Sprintf("%s has %s %s", path, field, want), func() bool { return s.Get(path).Field(field) == want })
}

// write posts until it is known that the object is there, as a client must while etcd changes its leader.
func (s server) write(path, body string) {
	s.Helper()
	clustertest.Eventually(s.T, "a write to "+path, func() bool { code := s.Post(path, body).Code; return code == 201 || code == 409 })
}

func secret(name string) string { return "{metadata: {name: " + name + "}, stringData: {k: hush}}" }

func deployment(name string) string {
	return "{metadata: {name: " + name + "}, spec: {replicas: 6, selector: {matchLabels: {a: " + name + "}}, template: {metadata: {labels: {a: " + name + "}}, spec: {containers: [{name: c, image: i}]}}}}"
}

// deploys shows that some server runs the controllers, the scheduler and the simulated nodes.
func (s server) deploys(name string) {
	s.Helper()
	const deployments = "/apis/apps/v1/namespaces/default/deployments"
	s.write(deployments, deployment(name))
	s.eventually(deployments+"/"+name, "status.readyReplicas", "6")
}

// contents returns the digest of each file in a folder.
func contents(dir string) map[string]string {
	all := map[string]string{}
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path] = fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(path))))
		}
		return err
	}))
	return all
}
