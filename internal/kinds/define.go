package kinds

import (
	"context"
	"reflect"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/kinds/check"
)

// Define makes a Kind of typed rules. In the result, Default, Prepare, Validate and Warn (of
// parts too), Held, Terminate, Permanent, RowConditions and ValidName are never nil.
func Define[T Object](names Names, r Rules[T]) *Kind {
	structType := reflect.TypeFor[T]().Elem()
	k := &Kind{
		Names: names,
		New:   func() Object { return reflect.New(structType).Interface().(Object) },
		Rules: Rules[Object]{
			Traits:        r.Traits,
			Default:       edit(r.Default),
			Prepare:       editPair(r.Prepare),
			Validate:      askPair(r.Validate),
			Warn:          askPair(r.Warn),
			Permanent:     ask(r.Permanent),
			RowConditions: ask(r.RowConditions),
			Held:          ask(r.Held),
			Terminate:     edit(r.Terminate),
			Fields:        map[string]func(Object) string{},
		},
	}
	if k.ValidName == nil {
		k.ValidName = apivalidation.NameIsDNSSubdomain
	}
	if r.Generation != nil {
		k.Generation = askPair(r.Generation)
	}
	if r.Requester != nil {
		k.Requester = func(obj Object, user authenticationv1.UserInfo) { r.Requester(as[T](obj), user) }
	}
	if r.Claims != nil {
		k.Claims = ask(r.Claims)
		k.Allocate = func(obj, old Object, taken func(string) bool) error {
			return r.Allocate(as[T](obj), as[T](old), taken)
		}
	}
	if r.GracePeriod != nil {
		k.GracePeriod = func(obj Object, requested *int64) int64 { return r.GracePeriod(as[T](obj), requested) }
	}
	if r.Status != nil {
		status := r.Status.untyped()
		status.Name = "status"
		k.Status = &status
	}
	for _, part := range r.Parts {
		k.Parts = append(k.Parts, part.untyped())
	}
	if r.Scale != nil {
		k.Scale = &Scale[Object]{
			Get: func(obj Object) (int32, int32, string) { return r.Scale.Get(as[T](obj)) },
			Set: func(obj Object, wanted int32) { r.Scale.Set(as[T](obj), wanted) },
		}
	}
	for name, value := range r.Fields {
		k.Fields[name] = ask(value)
	}
	for _, c := range r.Columns {
		k.Columns = append(k.Columns, Column[Object]{
			Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Wide: c.Wide, Priority: c.Priority,
			Cell: func(obj Object, now time.Time) any { return c.Cell(as[T](obj), now) },
		})
	}
	return k
}

// DefineView makes a Kind whose objects, of type T, are stored as the resource of, of type S.
func DefineView[T, S Object](names Names, r Rules[T], of schema.GroupVersionResource, toStored func(T) S, fromStored func(S) T) *Kind {
	k := Define(names, r)
	k.View = &View{Of: of, ToStored: each(toStored), FromStored: each(fromStored)}
	return k
}

// SpecChanged is the usual Rules.Generation: it reports whether the Spec fields differ.
func SpecChanged[T Object](obj, old T) bool {
	spec := func(o T) any { return reflect.ValueOf(o).Elem().FieldByName("Spec").Addr().Interface() }
	return !check.Same(spec(obj), spec(old))
}

func (p Part[T]) untyped() Part[Object] {
	return Part[Object]{
		Name: p.Name, Covers: p.Covers, Resets: p.Resets, UpdateOnly: p.UpdateOnly,
		Prepare: editPair(p.Prepare), Validate: askPair(p.Validate), Warn: askPair(p.Warn),
	}
}

// as converts obj, and turns no object into a nil T.
func as[T Object](obj Object) T {
	typed, _ := obj.(T)
	return typed
}

func edit[T Object](f func(T)) func(Object) {
	if f == nil {
		return func(Object) {}
	}
	return func(obj Object) { f(as[T](obj)) }
}

func editPair[T Object](f func(T, T)) func(Object, Object) {
	if f == nil {
		return func(_, _ Object) {}
	}
	return func(obj, old Object) { f(as[T](obj), as[T](old)) }
}

func ask[T Object, R any](f func(T) R) func(Object) R {
	if f == nil {
		return func(Object) (none R) { return none }
	}
	return func(obj Object) R { return f(as[T](obj)) }
}

func askPair[T Object, R any](f func(T, T) R) func(Object, Object) R {
	if f == nil {
		return func(_, _ Object) (none R) { return none }
	}
	return func(obj, old Object) R { return f(as[T](obj), as[T](old)) }
}

func each[From, To Object](convert func(From) To) func(context.Context, []Object) ([]Object, error) {
	return func(_ context.Context, objects []Object) ([]Object, error) {
		converted := make([]Object, len(objects))
		for i, obj := range objects {
			converted[i] = convert(as[From](obj))
		}
		return converted, nil
	}
}
