//go:build peers

// Package clients_test points real clients at proa: upstream's kubectl, scheduler and controller
// manager, Helm and k9s.
package clients_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/upstream"
)

var programs = map[string]string{}

// TestMain installs the clients before it leaves the network.
func TestMain(m *testing.M) {
	for _, name := range []string{"kubectl", "helm", "k9s"} {
		path, err := upstream.Program(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		programs[name] = path
	}
	isolate.Main(m)
}

// user is someone with a home directory and the admin's kubeconfig of a fresh cluster.
type user struct {
	t          *testing.T
	home       string
	kubeconfig string
}

func newUser(t *testing.T, config cluster.Config) user {
	isolate.Require(t)
	config.DataDir = filepath.Join(t.TempDir(), "data")
	clustertest.Start(t, config)
	return user{t: t, home: t.TempDir(), kubeconfig: filepath.Join(config.DataDir, "kubeconfig")}
}

// in returns the user for a subtest.
func (u user) in(t *testing.T) user {
	u.t = t
	return u
}

// command prepares a command line, such as "kubectl get pods", with further arguments that may hold spaces.
func (u user) command(line string, more ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), 3*time.Minute)
	u.t.Cleanup(cancel)
	words := strings.Fields(line)
	cmd := exec.CommandContext(ctx, programs[words[0]], append(words[1:], more...)...)
	cmd.Env = []string{"HOME=" + u.home, "TMPDIR=" + u.home, "KUBECONFIG=" + u.kubeconfig, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// succeeds runs a command, and returns its output.
func (u user) succeeds(line string, more ...string) string {
	u.t.Helper()
	output, err := u.command(line, more...).CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s %v: %v\n%s", line, more, err, output)
	}
	return strings.TrimSpace(string(output))
}

// prints runs a command that must print exactly want.
func (u user) prints(want, line string, more ...string) {
	u.t.Helper()
	if got := u.succeeds(line, more...); got != want {
		u.t.Fatalf("%s %v printed %q, want %q", line, more, got, want)
	}
}

// mentions runs a command that must print want among the rest.
func (u user) mentions(want, line string, more ...string) {
	u.t.Helper()
	if got := u.succeeds(line, more...); !strings.Contains(got, want) {
		u.t.Fatalf("%s %v printed no %q:\n%s", line, more, want, got)
	}
}

// fails runs a command that must fail and mention want.
func (u user) fails(want, line string, more ...string) {
	u.t.Helper()
	if output, err := u.command(line, more...).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
		u.t.Fatalf("%s %v should fail with %q, but ended with %v:\n%s", line, more, want, err, output)
	}
}

// file writes a manifest, and returns its path.
func (u user) file(content string) string {
	u.t.Helper()
	path := filepath.Join(u.t.TempDir(), "manifest.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		u.t.Fatal(err)
	}
	return path
}
