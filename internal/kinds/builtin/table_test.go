package builtin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/kinds"
)

// example is one YAML document of a test's data, and the comments that open it.
type example struct {
	comments []string
	body     string
}

func examples(t *testing.T, file string) (all []example) {
	text, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		t.Fatal(err)
	}
	for _, document := range strings.Split(string(text), "\n---\n")[1:] {
		e := example{body: document}
		for line := range strings.Lines(document) {
			if comment, ok := strings.CutPrefix(line, "# "); ok {
				e.comments = append(e.comments, strings.TrimSpace(comment))
			}
		}
		all = append(all, e)
	}
	return all
}

// decode returns a defaulted object and its kind.
func decode(t *testing.T, text []byte) (*kinds.Kind, kinds.Object) {
	var header metav1.TypeMeta
	if err := yaml.Unmarshal(text, &header); err != nil {
		t.Fatal(err)
	}
	for _, k := range allKinds() {
		if k.GroupVersionKind() == header.GroupVersionKind() {
			obj := k.New()
			if err := yaml.UnmarshalStrict(text, obj); err != nil {
				t.Fatalf("%v in\n%s", err, text)
			}
			k.Default(obj)
			return k, obj
		}
	}
	t.Fatalf("%v is not served", header)
	return nil, nil
}

func TestTableRows(t *testing.T) {
	for _, e := range examples(t, "tables.yaml") {
		k, obj := decode(t, []byte(e.body))
		var cells []string
		for _, column := range k.Columns {
			if column.Name != "Name" && column.Name != "Age" {
				cells = append(cells, fmt.Sprintf("%s=%v", column.Name, column.Cell(obj, now)))
			}
		}
		if got := strings.Join(cells, " | "); got != e.comments[0] {
			t.Errorf("%s %s:\n got %s\nwant %s", k.Kind, obj.GetName(), got, e.comments[0])
		}
	}
}
