//go:build linux

// Package e2e_test tries the real program as a user would, with real containers and real packets,
// in a network namespace that has no route out. The tests run one at a time, because each checks
// that it leaves the namespace as it found it.
//
// PROA_E2E_KUBECTL names a kubectl to use in place of `proa kubectl`, and PROA_E2E_PROGRAM a proa
// that is already built.
package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/test/rig"
)

const webManifest = "../demo/web.yaml"

var (
	must = nettest.Must
	// programs is the folder of what build makes.
	programs string
)

func TestMain(m *testing.M) {
	if os.Geteuid() == 0 {
		if err := errors.Join(isolate.Enter(), rig.AdoptOrphans()); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	code := m.Run()
	os.RemoveAll(programs)
	os.Exit(code)
}

var build = sync.OnceValue(func() (err error) {
	if programs, err = os.MkdirTemp("", "proa-e2e-"); err != nil {
		return err
	}
	return errors.Join(
		os.Chmod(programs, 0o755), // some tests run proa as another user
		rig.NoteSources("../../cmd", "../../internal", "../demo", "testdata"),
		buildProa(),
		rig.BuildWeb("v1", program("v1/web")),
		rig.BuildWeb("v2", program("v2/web")),
		rig.BuildStatic("./testdata/probe", program("probe")),
	)
})

func buildProa() error {
	built := os.Getenv("PROA_E2E_PROGRAM")
	if built == "" {
		return rig.Build(rig.Module+"/cmd/proa", program("proa"))
	}
	content, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	return os.WriteFile(program("proa"), content, 0o755)
}

func program(name string) string { return filepath.Join(programs, name) }
