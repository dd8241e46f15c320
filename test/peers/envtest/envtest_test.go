//go:build peers

// Package envtest_test times one envtest suite on the stand-ins and on upstream's programs.
package envtest_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/proa-run/proa/test/upstream"
)

func TestTheSameSuitePassesOnBoth(t *testing.T) {
	server, err := upstream.Program(t.Context(), "kube-apiserver")
	if err != nil {
		t.Fatal(err)
	}
	for system, assets := range map[string]string{"proa": "", "upstream": filepath.Dir(server)} {
		suite := exec.Command("go", "test", "-v", "-count", "3", "-run", "PlainEnvtest", "../../operator")
		suite.Env = append(os.Environ(), "KUBEBUILDER_ASSETS="+assets, "CI=true")
		out, err := suite.CombinedOutput()
		if err != nil {
			t.Errorf("on %s: %v\n%s", system, err, out)
		}
		t.Logf("on %s: %q", system, regexp.MustCompile(`the start took.*`).FindAll(out, -1))
	}
}
