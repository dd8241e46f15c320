// Package codectest makes random API objects, for the tests that compare a shortcut with the plain way.
package codectest

import (
	"math/rand"
	"reflect"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Vary changes a few random places in obj, or most of them. Values come from a small stock, so that
// they often meet again, and a few are awkward: empty, in need of escapes, or not JSON's to carry.
func Vary(random *rand.Rand, obj any, most bool) {
	v := varier{random, 0.04}
	if most {
		v.chance = 0.4
	}
	v.vary(reflect.ValueOf(obj).Elem())
}

type varier struct {
	*rand.Rand
	chance float64
}

func pick[T any](v varier, usual []T, awkward ...T) T {
	if len(awkward) > 0 && v.Intn(400) == 0 {
		usual = awkward
	}
	return usual[v.Intn(len(usual))]
}

func (v varier) text() string {
	return pick(v, []string{strconv.Itoa(v.Intn(30)), "a" + strconv.Itoa(v.Intn(30)), "B/c.d"}, "", "<&>", `"\`, "é\n", "\xff", ".")
}

func (v varier) time() time.Time {
	return pick(v, []time.Time{time.Unix(v.Int63n(2e9), v.Int63n(1e9)), time.Unix(1e9, 0).UTC()}, time.Time{}, time.Unix(1e12, 0))
}

// leaf returns a value of a type that has no parts to vary, or nil.
func (v varier) leaf(t reflect.Type) any {
	switch t {
	case reflect.TypeFor[metav1.Time]():
		return metav1.NewTime(v.time())
	case reflect.TypeFor[metav1.MicroTime]():
		return metav1.NewMicroTime(v.time())
	case reflect.TypeFor[resource.Quantity]():
		return resource.MustParse(pick(v, []string{"1", "1500m", "1.5Gi", "0"}, "1000E", "1e-12"))
	case reflect.TypeFor[intstr.IntOrString]():
		return pick(v, []intstr.IntOrString{intstr.FromInt32(v.Int31n(3)), intstr.FromString(v.text())}, intstr.IntOrString{IntVal: 1, StrVal: "x"})
	case reflect.TypeFor[metav1.FieldsV1]():
		return *metav1.NewFieldsV1(`{"f:spec":{}}`)
	case reflect.TypeFor[runtime.RawExtension]():
		return runtime.RawExtension{Raw: []byte(pick(v, []string{`{"a":1,"b":"<"}`, `{"b":"\u003c","a":1}`, `{"a":{"c":[1]}}`, `{}`}))}
	case reflect.TypeFor[[]byte]():
		return pick(v, [][]byte{{}, {1}, {255, 0}})
	}
	switch t.Kind() {
	case reflect.String:
		return v.text()
	case reflect.Bool:
		return v.Intn(2) == 0
	case reflect.Int32, reflect.Int64:
		return pick(v, []int{v.Intn(120)}, -1)
	default:
		return nil
	}
}

func (v varier) fresh(t reflect.Type) reflect.Value {
	made := reflect.New(t).Elem()
	if leaf := v.leaf(t); leaf != nil {
		return reflect.ValueOf(leaf).Convert(t)
	}
	varier{v.Rand, 0.25}.vary(made)
	if t.Kind() == reflect.Struct {
		// Items of a list need their keys, which are always among the required fields.
		for i := range t.NumField() {
			if kind := t.Field(i).Type.Kind(); kind == reflect.String || kind == reflect.Int32 {
				made.Field(i).Set(v.fresh(t.Field(i).Type))
			}
		}
	}
	return made
}

func (v varier) vary(at reflect.Value) {
	t, changes := at.Type(), v.Float64() < v.chance
	if leaf := v.leaf(t); leaf != nil {
		if changes {
			at.Set(reflect.ValueOf(leaf).Convert(t))
		}
		return
	}
	switch t.Kind() {
	case reflect.Struct:
		for i := range t.NumField() {
			v.vary(at.Field(i))
		}
	case reflect.Pointer:
		if !at.IsNil() && changes {
			at.SetZero()
		} else if !at.IsNil() {
			v.vary(at.Elem())
		} else if changes {
			at.Set(reflect.New(t.Elem()))
			at.Elem().Set(v.fresh(t.Elem()))
		}
	case reflect.Slice:
		v.varySlice(at, changes)
	case reflect.Map:
		if changes {
			at.Set(reflect.MakeMap(t))
			for range v.Intn(4) {
				at.SetMapIndex(v.fresh(t.Key()), v.fresh(t.Elem()))
			}
		}
	default:
	}
}

func (v varier) varySlice(at reflect.Value, changes bool) {
	for i := range at.Len() {
		v.vary(at.Index(i))
	}
	switch {
	case !changes:
	case at.Len() > 0 && v.Intn(2) == 0:
		at.Set(at.Slice(1, at.Len()))
	case v.Intn(6) == 0:
		at.Set(reflect.MakeSlice(at.Type(), 0, 0))
	default:
		for range 1 + v.Intn(2) {
			at.Set(reflect.Append(at, v.fresh(at.Type().Elem())))
		}
	}
}
