package schemas

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// client-go carries upstream's merge schemas as one large text, which is too slow to parse at
// start but makes an independent twin.
func TestFieldsAreThoseOfClientGo(t *testing.T) {
	twin := applyconfigurations.NewTypeConverter(scheme.Scheme)
	stable := regexp.MustCompile(`^v\d+$`)
	compared := 0
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		obj := reflect.New(goType).Interface().(runtime.Object)
		obj.GetObjectKind().SetGroupVersionKind(gvk)
		_, isObject := obj.(metav1.Object)
		if _, err := twin.ObjectToTyped(obj); err != nil || !isObject || !stable.MatchString(gvk.Version) {
			continue
		}
		randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
			func(*metav1.FieldsV1, randfill.Continue) {},
			func(raw *runtime.RawExtension, _ randfill.Continue) { raw.Raw = []byte(`{"a":{"b":1}}`) },
		).Fill(obj)
		obj.GetObjectKind().SetGroupVersionKind(gvk)
		got, want := fieldsOf(t, TypeConverter().ObjectToTyped, obj), fieldsOf(t, twin.ObjectToTyped, obj)
		if got != want {
			t.Errorf("%s has the fields\n%s\nwant\n%s", gvk, got, want)
		}
		compared++
	}
	if compared < 50 {
		t.Errorf("compared only %d kinds", compared)
	}
}

func fieldsOf(t *testing.T, convert func(runtime.Object, ...typed.ValidationOptions) (*typed.TypedValue, error), obj runtime.Object) string {
	t.Helper()
	value, err := convert(obj)
	if err != nil {
		t.Fatalf("%T: %v", obj, err)
	}
	set, err := value.ToFieldSet()
	if err != nil {
		t.Fatalf("%T: %v", obj, err)
	}
	return set.String()
}

func named(apiVersion, kind string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

func TestKindsBeyondClientGo(t *testing.T) {
	for _, obj := range []*unstructured.Unstructured{named("autoscaling/v1", "Scale"), named("apiregistration.k8s.io/v1", "APIService")} {
		if _, err := TypeConverter().ObjectToTyped(obj); err != nil {
			t.Error(err)
		}
	}
	if _, err := TypeConverter().ObjectToTyped(named("example.com/v1", "Widget")); err == nil || !strings.Contains(err.Error(), "Widget") {
		t.Errorf("an unknown kind gave the error %v", err)
	}
}

func TestAPortWithoutProtocolIsKeyedAsTCP(t *testing.T) {
	service := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		Spec:     corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	if fields := fieldsOf(t, TypeConverter().ObjectToTyped, service); !strings.Contains(fields, `ports[port=80,protocol="TCP"]`) {
		t.Errorf("fields:\n%s", fields)
	}
}

func TestDefinitionsHoldWhatIsReferredToAndNoMore(t *testing.T) {
	defs, err := Definitions("io.k8s.api.core.v1.Pod")
	if err != nil {
		t.Fatal(err)
	}
	container := defs["io.k8s.api.core.v1.Container"]
	if !slices.Contains(container.Required, "name") || container.Description == "" ||
		!slices.Contains(container.Properties["imagePullPolicy"].Enum, any("Always")) ||
		container.Properties["env"].Extensions["x-kubernetes-patch-merge-key"] != "name" {
		t.Errorf("Container lacks its required fields, description, enums or merge keys: %+v", container)
	}
	if _, ok := defs["io.k8s.api.core.v1.Service"]; ok {
		t.Error("a Pod's definitions include Service")
	}
	if _, err := Definitions("com.example.Widget"); err == nil {
		t.Error("an unknown name gave no error")
	}
}

func TestGeneratorReadsTheAPIThatIsLinked(t *testing.T) {
	required := func(file string) []string {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		found := regexp.MustCompile(`k8s\.io/(api|apimachinery|kube-aggregator) v\S+`).FindAllString(string(text), -1)
		slices.Sort(found)
		return found
	}
	if got, want := required("generate/go.mod"), required("../../../go.mod"); len(got) != 3 || !slices.Equal(got, want) {
		t.Errorf("generate/go.mod requires %v, the program %v: raise it, and run go generate", got, want)
	}
}

// BenchmarkFirstUse shows what the first write of a kind pays.
func BenchmarkFirstUse(b *testing.B) {
	for _, obj := range []*unstructured.Unstructured{named("v1", "Namespace"), named("v1", "ConfigMap"), named("v1", "Service"), named("v1", "Pod")} {
		b.Run(obj.GetKind(), func(b *testing.B) {
			for b.Loop() {
				converters.Clear()
				if _, err := TypeConverter().ObjectToTyped(obj); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
