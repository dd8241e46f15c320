package schemas

import (
	"errors"
	"io/fs"
	"path"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// TypeConverter gives server-side apply the structure of every built-in kind, of Scale and of
// APIService. A kind's schema is parsed when its first object comes, once for the whole process.
// Objects must state their apiVersion and kind.
func TypeConverter() managedfields.TypeConverter { return lazyConverter{} }

// converters maps a GroupVersionKind to its managedfields.TypeConverter. Two typed values can be
// compared only if one converter made both, so an entry is never replaced.
var converters sync.Map

type lazyConverter struct{}

func (lazyConverter) ObjectToTyped(obj runtime.Object, opts ...typed.ValidationOptions) (*typed.TypedValue, error) {
	converter, err := converterFor(obj.GetObjectKind().GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return converter.ObjectToTyped(obj, opts...)
}

// TypedToObject needs no schema, so any converter will do.
func (lazyConverter) TypedToObject(value *typed.TypedValue) (runtime.Object, error) {
	return managedfields.NewDeducedTypeConverter().TypedToObject(value)
}

func converterFor(gvk schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	if known, ok := converters.Load(gvk); ok {
		return known.(managedfields.TypeConverter), nil
	}
	var structures map[string]*spec.Schema
	err := unpack(path.Join("merge", gvk.Group, gvk.Version, gvk.Kind), &structures)
	if errors.Is(err, fs.ErrNotExist) {
		// An empty converter answers with the error that field managers know for an unknown kind.
		return managedfields.NewTypeConverter(nil, false)
	}
	if err != nil {
		return nil, err
	}
	converter, err := managedfields.NewTypeConverter(structures, false)
	if err != nil {
		return nil, err
	}
	first, _ := converters.LoadOrStore(gvk, converter)
	return first.(managedfields.TypeConverter), nil
}
