//go:build peers

package clients_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
)

// TestManifestsGetUpstreamsVerdicts replays the folder that $PROA_MANIFESTS names. Its expected.tsv
// has a header, and then rows of path, mode (apply or dry-run), upstream's verdict (accepted or
// rejected) and a detail.
func TestManifestsGetUpstreamsVerdicts(t *testing.T) {
	dir := os.Getenv("PROA_MANIFESTS")
	if dir == "" {
		t.Skip("set PROA_MANIFESTS to a folder of manifests with an expected.tsv")
	}
	table, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	u := newUser(t, cluster.Config{})
	rows := strings.Split(strings.TrimSuffix(string(table), "\n"), "\n")[1:]
	for _, line := range rows {
		row := strings.Split(line, "\t")
		if len(row) != 4 {
			t.Fatalf("expected.tsv: %q does not have four columns", line)
		}
		path, mode, verdict, detail := filepath.Join(dir, row[0]), row[1], row[2], row[3]
		command := "kubectl apply --server-side --dry-run=server -f"
		if mode == "apply" {
			command = "kubectl apply --server-side -f"
		}
		output, err := u.command(command, path).CombinedOutput()
		if (err == nil) != (verdict == "accepted") {
			t.Errorf("%s: upstream %s it (%s), but kubectl ended with %v:\n%s", row[0], verdict, detail, err, output)
		}
		for _, field := range invalidFields(detail) {
			if !bytes.Contains(output, []byte(field)) {
				t.Errorf("%s: upstream names %s, but proa says:\n%s", row[0], field, output)
			}
		}
		if mode == "apply" {
			u.awaitApplied()
		}
	}
	t.Logf("replayed %d rows", len(rows))
	if len(rows) == 0 {
		t.Error("nothing was replayed")
	}
}

// awaitApplied waits for what later rows rely on.
func (u user) awaitApplied() {
	for namespace := range strings.FieldsSeq(u.succeeds("kubectl get namespaces -o=jsonpath={.items[*].metadata.name}")) {
		u.succeeds("kubectl wait serviceaccount/default --for create --namespace", namespace)
	}
	if u.succeeds("kubectl get crds -o name") != "" {
		u.succeeds("kubectl wait crds --all --for condition=Established")
	}
}

// invalidFields returns the fields in a detail such as "Invalid: spec.selector, spec.replicas".
func invalidFields(detail string) []string {
	if !strings.HasPrefix(detail, "Invalid: ") {
		return nil
	}
	return regexp.MustCompile(`\b(metadata|spec)\.[\w.\[\]]+`).FindAllString(detail, -1)
}
