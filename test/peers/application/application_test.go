//go:build peers && linux

// Package application_test runs the end-to-end test of an application again, with upstream's kubectl.
package application_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/proa-run/proa/test/upstream"
)

func TestUpstreamsKubectlRunsAnApplication(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("this test needs root, to run containers")
	}
	// The tests themselves have no route out, so the program is installed first.
	kubectl, err := upstream.Program(t.Context(), "kubectl")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-v", "-run=^TestKubectl", "../../e2e")
	cmd.Env = append(os.Environ(), "PROA_E2E_KUBECTL="+kubectl, "CI=1") // so that nothing is skipped
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
}
