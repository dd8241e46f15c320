//go:build peers

// Package etcd runs the API's tests on an etcd that others built.
package etcd

import (
	"os/exec"
	"testing"

	"github.com/proa-run/proa/test/upstream"
)

func TestTheAPIOnAnExternalEtcd(t *testing.T) {
	program, err := upstream.Program(t.Context(), "etcd")
	if err != nil {
		t.Fatal(err)
	}
	tests := exec.CommandContext(t.Context(), "go", "test", "-count", "1", "../../api", "-etcd", program)
	tests.Stdout, tests.Stderr = t.Output(), t.Output()
	if err := tests.Run(); err != nil {
		t.Error(err)
	}
}
