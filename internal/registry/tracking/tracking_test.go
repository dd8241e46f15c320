package tracking_test

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/proa-run/proa/internal/codec/codectest"
	"github.com/proa-run/proa/internal/kinds/schemas"
	"github.com/proa-run/proa/internal/registry/tracking"
)

type object interface {
	runtime.Object
	metav1.Object
}

type noDefaults struct{}

func (noDefaults) Default(runtime.Object) {}

// route is one way to write: through the object, or through its status.
type route struct {
	library *managedfields.FieldManager
	tracker *tracking.Tracker
}

func newRoute(t *testing.T, empty object, subresource, ignored string) route {
	kind := empty.GetObjectKind().GroupVersionKind()
	version := kind.GroupVersion()
	library, err := managedfields.NewDefaultFieldManager(schemas.TypeConverter(), scheme.Scheme, noDefaults{}, scheme.Scheme, kind, version, subresource,
		map[fieldpath.APIVersion]fieldpath.Filter{fieldpath.APIVersion(version.String()): fieldpath.NewExcludeSetFilter(fieldpath.NewSet(fieldpath.MakePathOrDie(ignored)))})
	if err != nil {
		t.Fatal(err)
	}
	typed, err := schemas.TypeConverter().ObjectToTyped(empty)
	if err != nil {
		t.Fatal(err)
	}
	return route{library, tracking.New(typed.Schema(), typed.TypeRef(), version.String(), subresource, []string{ignored})}
}

func text(t *testing.T, obj any) string {
	data, err := json.Marshal(obj)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// described words entries so that only whether a write touched a time counts, not the time.
func described(entries []metav1.ManagedFieldsEntry, past time.Time) map[string]string {
	all := map[string]string{}
	for _, e := range entries {
		all[fmt.Sprint(e.Manager, e.Operation, e.Subresource, e.APIVersion, e.FieldsType, e.Time.Time.Equal(past))] = e.FieldsV1.GetRawString()
	}
	return all
}

func TestAnswersAsTheFieldManagerDoes(t *testing.T) {
	past := time.Unix(1e9, 0)
	answered, asked := 0, 0
	for _, kind := range []schema.GroupVersionKind{
		{Version: "v1", Kind: "Pod"}, {Version: "v1", Kind: "Service"}, {Version: "v1", Kind: "Node"}, {Version: "v1", Kind: "Secret"},
		{Version: "v1", Kind: "Event"}, {Version: "v1", Kind: "PersistentVolumeClaim"}, {Group: "batch", Version: "v1", Kind: "CronJob"},
		{Group: "apps", Version: "v1", Kind: "StatefulSet"}, {Group: "apps", Version: "v1", Kind: "ControllerRevision"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"}, {Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"},
	} {
		made, _ := scheme.Scheme.New(kind)
		empty := made.(object)
		empty.GetObjectKind().SetGroupVersionKind(kind)
		routes := []route{newRoute(t, empty, "", "status"), newRoute(t, empty, "status", "spec")}
		for seed := range int64(30) {
			random, live := rand.New(rand.NewSource(seed)), empty
			for step := range 8 {
				varied, obj := live.DeepCopyObject(), empty.DeepCopyObject().(object)
				codectest.Vary(random, varied, step == 0)
				// The library would count a change that JSON does not carry, such as one of nanoseconds.
				if json.Unmarshal([]byte(text(t, varied)), obj) != nil {
					continue
				}
				obj.GetObjectKind().SetGroupVersionKind(kind)
				obj.SetManagedFields(nil)
				obj.SetUID("")
				r, manager := routes[random.Intn(2)], []string{"", "a", "b"}[random.Intn(3)]
				before := live.DeepCopyObject()
				got, ok := r.tracker.Update(live.GetManagedFields(), text(t, live), text(t, obj), manager, metav1.Now())
				if len(got) == 1 && len(live.GetManagedFields()) == 0 && seed%2 == 0 {
					// A replica gets the answer that was remembered, whatever became of the first.
					*got[0].FieldsV1 = metav1.FieldsV1{}
					got, ok = r.tracker.Update(nil, text(t, live), text(t, obj), manager, metav1.Now())
				}
				if !reflect.DeepEqual(before, runtime.Object(live)) {
					t.Fatal("the entries of the live object were changed")
				}
				tracked, err := r.library.Update(live.DeepCopyObject(), obj, manager)
				if err != nil {
					continue
				}
				want := tracked.(object).GetManagedFields()
				if asked++; ok {
					answered++
					if diff := cmp.Diff(described(want, past), described(got, past)); diff != "" {
						t.Fatalf("%s, seed %d, step %d:\n%s\nfrom %s\n  to %s", kind.Kind, seed, step, diff, text(t, live), text(t, obj))
					}
				}
				for i := range want {
					want[i].Time = &metav1.Time{Time: past}
				}
				live = tracked.(object)
			}
		}
	}
	if t.Logf("answered %d of %d", answered, asked); answered < asked/2 || asked < 2000 {
		t.Errorf("only %d of %d writes took the shortcut", answered, asked)
	}
}
