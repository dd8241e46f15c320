//go:build peers

package clients_test

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/creack/pty"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
)

func TestK9sShowsLivePods(t *testing.T) {
	u := newUser(t, cluster.Config{Simulate: 1})
	u.succeeds("kubectl run early --image web:1")
	u.succeeds("kubectl wait pod/early --timeout 2m --for condition=Ready")

	screen, err := os.Create(filepath.Join(u.home, "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = screen.Close() }()
	k9s := u.command("k9s --splashless --readonly --command pods --namespace default --logFile", filepath.Join(u.home, "k9s.log"))
	k9s.Env = append(k9s.Env, "TERM=xterm", "USER=admin")
	terminal, err := pty.StartWithSize(k9s, &pty.Winsize{Rows: 40, Cols: 200})
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(screen, terminal) }()
	defer func() {
		_ = k9s.Process.Kill()
		_ = k9s.Wait()
		_ = terminal.Close()
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(u.home, "k9s.log"))
			t.Logf("k9s logged:\n%s", log)
		}
	}()
	shows := func(pattern string) func() bool {
		return func() bool {
			drawn, _ := os.ReadFile(screen.Name())
			return regexp.MustCompile(pattern).Match(drawn)
		}
	}

	clustertest.Eventually(t, "k9s shows the first pod running", shows(`early.*1/1.*Running`))
	u.succeeds("kubectl run latecomer --image web:1")
	clustertest.Eventually(t, "k9s shows a pod made after its start", shows(`latecomer`))
}
