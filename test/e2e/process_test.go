//go:build linux

package e2e_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// patience bounds every wait. It is long because the machine may be busy.
const patience = 2 * time.Minute

// eventually waits until get returns text that contains want.
func eventually(t *testing.T, want string, get func() string) {
	t.Helper()
	var got string
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		got = get()
		return strings.Contains(got, want), nil
	})
	if err != nil {
		t.Fatalf("still no %q in:\n%s", want, got)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// process is a command that has been started.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	ended chan struct{}

	mu  sync.Mutex
	out bytes.Buffer
}

// start runs cmd until it ends, or the test does.
func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // wait reads the exit code
		close(p.ended)
	}()
	t.Cleanup(func() { p.stop(os.Kill) })
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(data)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

// wait returns the exit code. It also waits for whatever else holds the command's output, as a shell
// would in $(...).
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%s has not ended:\n%s", p.cmd, p.output())
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) stop(signal os.Signal) int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(signal) // it may have ended
	return p.wait()
}

// succeed runs cmd and returns its output.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	p := start(t, cmd)
	if code := p.wait(); code != 0 {
		t.Fatalf("%s exited with %d:\n%s", cmd, code, p.output())
	}
	return p.output()
}

// refuse runs cmd, which must fail with a single line that has each of the parts.
func refuse(t *testing.T, cmd *exec.Cmd, parts ...string) {
	t.Helper()
	p := start(t, cmd)
	if code := p.wait(); code <= 0 || strings.Count(p.output(), "\n") != 1 {
		t.Errorf("%s: want one line and a failure, got the exit code %d and:\n%s", cmd, code, p.output())
	}
	wantText(t, p.output(), parts...)
}
