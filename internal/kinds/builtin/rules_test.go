package builtin

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/kinds"
)

// TestRules covers what changing one field of a valid object does not reach.
func TestRules(t *testing.T) {
	for _, e := range examples(t, "rules.yaml") {
		t.Run(e.comments[0], func(t *testing.T) {
			var c struct {
				Object, Patch json.RawMessage
				Subresource   string
				Faults        []string
			}
			if err := yaml.UnmarshalStrict([]byte(e.body), &c); err != nil {
				t.Fatal(err)
			}
			k, obj := decode(t, c.Object)
			errs := attempt(k, "", obj, nil)
			if c.Patch != nil {
				if len(errs) > 0 {
					t.Fatalf("the old object is not valid: %v", errs)
				}
				stored, _ := json.Marshal(obj)
				patched, err := jsonpatch.MergePatch(stored, c.Patch)
				if err != nil {
					t.Fatal(err)
				}
				_, changed := decode(t, patched)
				errs = attempt(k, c.Subresource, changed, obj)
			}
			if !sets.New(errs...).Equal(sets.New(c.Faults...)) {
				t.Errorf("\n got %q\nwant %q", errs, c.Faults)
			}
		})
	}
}

// attempt runs the rules of a write, and returns its faults as "Type path".
func attempt(k *kinds.Kind, subresource string, obj, old kinds.Object) (faults []string) {
	part := kinds.Part[kinds.Object]{Prepare: k.Prepare, Validate: k.Validate}
	if subresource == "status" {
		part = *k.Status
	}
	part.Prepare(obj, old)
	fault := func(kind, path string) { faults = append(faults, strings.TrimPrefix(kind, "FieldValue")+" "+path) }
	if k.Allocate != nil && subresource == "" {
		if refusal, ok := errors.AsType[*apierrors.StatusError](k.Allocate(obj, old, func(string) bool { return false })); ok {
			for _, cause := range refusal.ErrStatus.Details.Causes {
				fault(string(cause.Type), cause.Field)
			}
			return faults
		}
	}
	for _, err := range part.Validate(obj, old) {
		fault(string(err.Type), err.Field)
	}
	return faults
}
