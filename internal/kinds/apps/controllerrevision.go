package apps

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ControllerRevision is one version of a workload's template.
func ControllerRevision() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: appsv1.SchemeGroupVersion, Kind: "ControllerRevision", Plural: "controllerrevisions", Namespaced: true,
	}, kinds.Rules[*appsv1.ControllerRevision]{
		Validate: check.Rule(validateRevision),
		Columns: cell.Named(
			kinds.Text("Controller", "The workload that the revision is of.", revisionOwnerCell),
			cell.CountAsString("Revision", "The revision's number.", func(r *appsv1.ControllerRevision) int { return int(r.Revision) }),
		),
	})
}

func validateRevision(root check.Field, r, old *appsv1.ControllerRevision) {
	check.NonNegative(root.Child("revision"), r.Revision)
	at, data := root.Child("data"), r.Data.Raw
	switch {
	case old != nil:
		if !sameJSON(data, old.Data.Raw) {
			at.Invalid(string(data), "field is immutable")
		}
	case len(data) > 0 && !json.Valid(data):
		at.Invalid(string(data), "is not JSON")
	case !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		at.Required("needs a JSON object")
	}
}

// sameJSON compares by meaning: storing and patching both respell JSON.
func sameJSON(a, b []byte) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func revisionOwnerCell(r *appsv1.ControllerRevision) string {
	owner := metav1.GetControllerOfNoCopy(r)
	if owner == nil {
		return cell.None
	}
	return strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
}
