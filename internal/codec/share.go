package codec

import (
	"bytes"
	"maps"
	"reflect"
	"sync"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Share makes each part of obj that equals the same part of like be that very part, so that the
// replicas of a workload, and the states of one object, hold what they have in common once. Both
// point to one type. obj stays equal to what it was, and neither may change afterwards.
func Share(obj, like any) {
	a, b := reflect.ValueOf(obj), reflect.ValueOf(like)
	if a.Type() == b.Type() {
		sharerOf(a.Type().Elem())(a.Elem(), b.Elem(), true)
	}
}

// Identical is a quick test that two values of one type are deeply equal. It may miss that they are.
func Identical(x, y any) bool {
	a, b := reflect.ValueOf(x), reflect.ValueOf(y)
	return a.IsValid() && b.IsValid() && a.Type() == b.Type() && sharerOf(a.Type())(a, b, false)
}

// sharer reports whether two values are equal and, if told to, shares what is. It writes to nothing that they share already.
type sharer func(a, b reflect.Value, share bool) bool

// sharers holds a func() sharer for each type that has been met.
var sharers sync.Map

func sharerOf(t reflect.Type) sharer {
	known, ok := sharers.Load(t)
	if !ok {
		known, _ = sharers.LoadOrStore(t, sync.OnceValue(func() sharer { return newSharer(t) }))
	}
	return known.(func() sharer)()
}

func newSharer(t reflect.Type) sharer {
	// A type may contain itself, and most are never met.
	inner := sync.OnceValue(func() sharer { return sharerOf(t.Elem()) })
	switch t.Kind() {
	case reflect.String:
		return shareString
	case reflect.Pointer:
		return byReference(func(a, b reflect.Value, share bool) bool { return inner()(a.Elem(), b.Elem(), share) })
	case reflect.Map:
		return byReference(sameMap)
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return byReference(func(a, b reflect.Value, _ bool) bool { return bytes.Equal(a.Bytes(), b.Bytes()) })
		}
		return byReference(func(a, b reflect.Value, share bool) bool {
			equal := a.Len() == b.Len()
			for i := range min(a.Len(), b.Len()) {
				equal = inner()(a.Index(i), b.Index(i), share) && equal
			}
			return equal
		})
	case reflect.Struct:
		return shareStruct(t)
	case reflect.Interface:
		return func(a, b reflect.Value, _ bool) bool { return a.IsNil() && b.IsNil() }
	}
	return func(a, b reflect.Value, _ bool) bool { return a.Equal(b) }
}

func shareString(a, b reflect.Value, share bool) bool {
	x, y := a.String(), b.String()
	if share && x == y && x != "" && unsafe.StringData(x) != unsafe.StringData(y) {
		a.SetString(y)
	}
	return x == y
}

func byReference(equal sharer) sharer {
	return func(a, b reflect.Value, share bool) bool {
		switch {
		case a.IsNil() || b.IsNil():
			return a.IsNil() == b.IsNil()
		case a.UnsafePointer() == b.UnsafePointer():
			return a.Kind() != reflect.Slice || a.Len() == b.Len()
		case !equal(a, b, share):
			return false
		case share:
			a.Set(b)
		}
		return true
	}
}

func sameMap(a, b reflect.Value, _ bool) bool {
	if x, plain := reflect.TypeAssert[map[string]string](a); plain {
		y, _ := reflect.TypeAssert[map[string]string](b)
		return maps.Equal(x, y)
	}
	if x, quantities := reflect.TypeAssert[corev1.ResourceList](a); quantities {
		y, _ := reflect.TypeAssert[corev1.ResourceList](b)
		return maps.EqualFunc(x, y, func(p, q resource.Quantity) bool { return p == q || p.String() == q.String() })
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}

func shareStruct(t reflect.Type) sharer {
	fields := make([]sharer, t.NumField())
	for i := range fields {
		if f := t.Field(i); f.IsExported() {
			fields[i] = sharerOf(f.Type)
		} else {
			// Such a type, a time for one, is left as it is.
			return func(a, b reflect.Value, _ bool) bool { return t.Comparable() && a.Equal(b) }
		}
	}
	return func(a, b reflect.Value, share bool) bool {
		equal := true
		for i := 0; i < len(fields) && (equal || share); i++ {
			equal = fields[i](a.Field(i), b.Field(i), share) && equal
		}
		return equal
	}
}
