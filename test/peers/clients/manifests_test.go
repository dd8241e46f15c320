//go:build peers

package clients_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/proa-run/proa/internal/cluster"
)

// TestManifestsGetUpstreamsVerdicts replays the folder that $PROA_MANIFESTS names. Its expected.tsv
// has a header, and then rows of path, mode (apply or dry-run), upstream's verdict (accepted or
// rejected) and a detail. Rows that need a CustomResourceDefinition are left out while those are not served.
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
	servesCRDs := strings.Contains(u.succeeds("kubectl api-versions"), "apiextensions.k8s.io/v1")
	rows := strings.Split(strings.TrimSuffix(string(table), "\n"), "\n")[1:]
	replayed := 0
	for _, line := range rows {
		row := strings.Split(line, "\t")
		if len(row) != 4 {
			t.Fatalf("expected.tsv: %q does not have four columns", line)
		}
		path, mode, verdict, detail := filepath.Join(dir, row[0]), row[1], row[2], row[3]
		if !servesCRDs && !strings.HasPrefix(detail, "NoMatch") && needsCRD(t, path) {
			continue
		}
		replayed++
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
			u.awaitApplied(servesCRDs)
		}
	}
	t.Logf("replayed %d of %d rows", replayed, len(rows))
	if replayed == 0 {
		t.Error("nothing was replayed")
	}
}

// awaitApplied waits for what later rows rely on.
func (u user) awaitApplied(crds bool) {
	for namespace := range strings.FieldsSeq(u.succeeds("kubectl get namespaces -o=jsonpath={.items[*].metadata.name}")) {
		u.succeeds("kubectl wait serviceaccount/default --for create --namespace", namespace)
	}
	if crds && u.succeeds("kubectl get crds -o name") != "" {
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

// needsCRD reports whether a manifest defines a custom resource, or holds one.
func needsCRD(t *testing.T, path string) bool {
	objects, err := resource.NewLocalBuilder().Unstructured().ContinueOnError().Flatten().Path(false, path).Do().Infos()
	if err != nil {
		t.Logf("%s is replayed, though it cannot be read: %v", path, err)
	}
	return slices.ContainsFunc(objects, func(info *resource.Info) bool {
		group := info.Object.GetObjectKind().GroupVersionKind().Group
		return !scheme.Scheme.IsGroupRegistered(group) && group != "apiregistration.k8s.io"
	})
}
