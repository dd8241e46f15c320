package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Settle makes obj what its JSON would decode to (whole seconds, no empty lists that JSON omits),
// which is far cheaper than decoding. It writes only to what is not settled yet, so obj may share
// parts with settled objects. It returns false if it cannot be sure; obj then has the same JSON.
func Settle(obj any) bool {
	v := reflect.ValueOf(obj)
	return settlerOf(v.Type())(v)
}

type settler func(reflect.Value) bool

// settlers holds a func() settler for each type that has been met.
var settlers sync.Map

func settlerOf(t reflect.Type) settler {
	known, ok := settlers.Load(t)
	if !ok {
		known, _ = settlers.LoadOrStore(t, sync.OnceValue(func() settler { return newSettler(t) }))
	}
	return known.(func() settler)()
}

// later puts off the making of a settler, since a type may contain itself and most are never met.
func later(t reflect.Type) func() settler {
	return sync.OnceValue(func() settler { return settlerOf(t) })
}

func unsure(reflect.Value) bool  { return false }
func settled(reflect.Value) bool { return true }

func newSettler(t reflect.Type) settler {
	switch t {
	case reflect.TypeFor[metav1.Time]():
		return settleTime(time.Second)
	case reflect.TypeFor[metav1.MicroTime]():
		return settleTime(time.Microsecond)
	case reflect.TypeFor[resource.Quantity]():
		return func(v reflect.Value) bool {
			// Past the largest suffix, a quantity is written as another number.
			q, _ := reflect.TypeAssert[resource.Quantity](v)
			return q.CmpInt64(1<<60) < 0 && q.CmpInt64(-1<<60) > 0
		}
	case reflect.TypeFor[intstr.IntOrString]():
		return func(v reflect.Value) bool {
			x, _ := reflect.TypeAssert[intstr.IntOrString](v)
			return x == intstr.FromInt32(x.IntVal) || x == intstr.FromString(x.StrVal) && utf8.ValidString(x.StrVal)
		}
	case reflect.TypeFor[metav1.FieldsV1]():
		return func(v reflect.Value) bool {
			fields, _ := reflect.TypeAssert[metav1.FieldsV1](v)
			return len(fields.GetRawBytes()) > 0 && fields.GetRawBytes()[0] == '{'
		}
	}
	if p := reflect.PointerTo(t); p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return unsure
	}
	switch t.Kind() {
	case reflect.Bool, reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint8:
		return settled
	case reflect.String:
		return func(v reflect.Value) bool { return utf8.ValidString(v.String()) }
	case reflect.Pointer:
		return settlePointer(t)
	case reflect.Slice:
		return settleSlice(t)
	case reflect.Map:
		return settleMap(t)
	case reflect.Struct:
		return settleStruct(t)
	default:
		return unsure
	}
}

func settleTime(precision time.Duration) settler {
	return func(v reflect.Value) bool {
		v = v.Field(0)
		at, _ := reflect.TypeAssert[time.Time](v)
		read := at.Truncate(precision).Local()
		if at.IsZero() {
			read = time.Time{}
		} else if year := at.UTC().Year(); year < 2 || year > 9999 {
			return false
		}
		return at == read || set(v, reflect.ValueOf(read)) //nolint:staticcheck // The representations must match.
	}
}

func settlePointer(t reflect.Type) settler {
	inner := later(t.Elem())
	return func(v reflect.Value) bool {
		if v.IsNil() {
			return true
		}
		// What is written as null reads back as no pointer.
		if zero, ok := reflect.TypeAssert[interface{ IsZero() bool }](v); ok && zero.IsZero() {
			return false
		}
		kind := t.Elem().Kind()
		return kind != reflect.Slice && kind != reflect.Map && inner()(v.Elem())
	}
}

func settleSlice(t reflect.Type) settler {
	if t.Elem().Kind() == reflect.Uint8 {
		return settled
	}
	inner := later(t.Elem())
	return func(v reflect.Value) bool {
		for i := range v.Len() {
			if !inner()(v.Index(i)) {
				return false
			}
		}
		return true
	}
}

func settleMap(t reflect.Type) settler {
	key, value := later(t.Key()), later(t.Elem())
	return func(v reflect.Value) bool {
		for entries := v.MapRange(); entries.Next(); {
			if !key()(entries.Key()) || !value()(entries.Value()) {
				return false
			}
		}
		return true
	}
}

func settleStruct(t reflect.Type) settler {
	fields := make([]settler, t.NumField())
	for i := range fields {
		f := t.Field(i)
		if !f.IsExported() || f.Tag.Get("json") == "-" {
			return unsure
		}
		fields[i] = settlerOf(f.Type)
		if kind := f.Type.Kind(); (kind == reflect.Slice || kind == reflect.Map) && strings.Contains(f.Tag.Get("json"), ",omitempty") {
			fields[i] = nilIfEmpty(fields[i])
		}
	}
	return func(v reflect.Value) bool {
		for i, settle := range fields {
			if !settle(v.Field(i)) {
				return false
			}
		}
		return true
	}
}

func nilIfEmpty(otherwise settler) settler {
	return func(v reflect.Value) bool {
		if v.Len() > 0 {
			return otherwise(v)
		}
		return v.IsNil() || set(v, reflect.Zero(v.Type()))
	}
}

// set fails inside a map's value, which cannot be changed in place.
func set(v, to reflect.Value) bool {
	if v.CanSet() {
		v.Set(to)
	}
	return v.CanSet()
}
