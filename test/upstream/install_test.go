package upstream

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestWithoutMicromambaTheErrorSaysSo(t *testing.T) {
	t.Setenv("REFERENCE_HOME", filepath.Join(t.TempDir(), "programs"))
	t.Setenv("PATH", t.TempDir())
	if _, err := Start(t.Context(), t.TempDir(), Options{}); err == nil || !strings.Contains(err.Error(), "needs micromamba") {
		t.Errorf("error: %v", err)
	}
}
