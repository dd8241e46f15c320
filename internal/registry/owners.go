package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/proa-run/proa/internal/kinds/schemas"
)

// track records in obj's managedFields that the request's manager owns what differs from live.
func (e *Endpoint) track(req *Request, obj, live Object) Object {
	// Owners would be a third of an Event, and nobody applies to those of proa's own parts.
	if _, event := obj.(*corev1.Event); event && req.local && live == nil {
		return obj
	}
	if entries, ok := e.trackPlainly(req, obj, live); ok {
		obj.SetManagedFields(entries)
		return obj
	}
	manager, err := e.owners()
	if err != nil {
		panic(fmt.Sprintf("%s has no field manager: %v", e.Body, err))
	}
	return manager.UpdateNoErrors(e.orEmpty(live), obj, req.Manager).(Object)
}

func (e *Endpoint) orEmpty(live Object) Object {
	if live == nil {
		live = e.New()
		live.GetObjectKind().SetGroupVersionKind(e.Body)
	}
	return live
}

func (e *Endpoint) newFieldManager() (*managedfields.FieldManager, error) {
	var filters map[fieldpath.APIVersion]fieldpath.Filter
	if filter := e.ownable(); filter != nil {
		filters = map[fieldpath.APIVersion]fieldpath.Filter{fieldpath.APIVersion(e.Body.GroupVersion().String()): filter}
	}
	s := endpointScheme{e}
	return managedfields.NewDefaultFieldManager(e.types(), s, s, s, e.Body, e.Body.GroupVersion(), e.Subresource, filters)
}

func (e *Endpoint) types() managedfields.TypeConverter {
	if custom := e.Custom(); custom != nil {
		return custom.Types
	}
	return schemas.TypeConverter()
}

// ownable leaves out the fields that a write to the endpoint cannot change, so nobody comes to own them.
func (e *Endpoint) ownable() fieldpath.Filter {
	switch {
	case e.part != nil && len(e.part.Covers) > 0:
		var covered []*fieldpath.SetMatcher
		for _, dotted := range e.part.Covers {
			covered = append(covered, fieldpath.MakePrefixMatcherOrDie(splitPath(dotted)...))
		}
		return fieldpath.NewIncludeMatcherFilter(covered...)
	case e.unownable() != nil:
		return allBut(e.unownable()...)
	}
	return nil
}

func (e *Endpoint) unownable() []string {
	switch {
	case e.Subresource == "status":
		return append([]string{"spec"}, e.part.Resets...)
	case e.Subresource == "" && e.Kind.Status != nil:
		return []string{"status"}
	}
	return nil
}

func allBut(dotted ...string) fieldpath.Filter {
	excluded := fieldpath.NewSet()
	for _, path := range dotted {
		excluded.Insert(fieldpath.MakePathOrDie(splitPath(path)...))
	}
	return fieldpath.NewExcludeSetFilter(excluded)
}

// splitPath reads a dotted path, in which * is any item of a list.
func splitPath(dotted string) (path []any) {
	for name := range strings.SplitSeq(dotted, ".") {
		if name == "*" {
			path = append(path, fieldpath.MatchAnyPathElement())
		} else {
			path = append(path, name)
		}
	}
	return path
}

// keepOwnersTimes undoes a write that would change nothing but the times in managedFields.
func keepOwnersTimes(obj, old Object) {
	entries, oldEntries := obj.GetManagedFields(), old.GetManagedFields()
	if len(entries) != len(oldEntries) {
		return
	}
	retimed := false
	for _, entry := range entries {
		same := slices.IndexFunc(oldEntries, func(o metav1.ManagedFieldsEntry) bool {
			return o.Manager == entry.Manager && o.Operation == entry.Operation && o.Subresource == entry.Subresource &&
				o.APIVersion == entry.APIVersion && o.FieldsV1 != nil && entry.FieldsV1 != nil && o.FieldsV1.Equal(*entry.FieldsV1)
		})
		if same < 0 {
			return
		}
		retimed = retimed || !oldEntries[same].Time.Equal(entry.Time)
	}
	if !retimed {
		return
	}
	if obj.SetManagedFields(oldEntries); !equality.Semantic.DeepEqual(obj, old) {
		obj.SetManagedFields(entries)
	}
}

// endpointScheme is the little of a runtime.Scheme that a field manager needs. Owners are recorded
// in the version that they wrote, so it must convert between a kind and its views.
type endpointScheme struct{ e *Endpoint }

func (s endpointScheme) Default(obj runtime.Object) { s.e.defaults(obj.(Object)) }

func (s endpointScheme) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	var obj Object
	if kind == s.e.Body {
		obj = s.e.New()
	} else if k := s.e.registry.kind(kind); k != nil {
		obj = k.New()
	} else {
		return nil, runtime.NewNotRegisteredErrForKind("proa", kind)
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj, nil
}

func (s endpointScheme) ConvertToVersion(in runtime.Object, version runtime.GroupVersioner) (runtime.Object, error) {
	from := in.GetObjectKind().GroupVersionKind()
	if loose, ok := in.(*unstructured.Unstructured); ok {
		var err error
		if in, err = s.New(from); err != nil {
			return nil, err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, in); err != nil {
			return nil, err
		}
	}
	to := version.(schema.GroupVersion).WithKind(from.Kind)
	if to == from {
		return in, nil
	}
	r := s.e.registry
	source, target := r.kind(from), r.kind(to)
	if source == nil || target == nil {
		return nil, runtime.NewNotRegisteredErrForKind("proa", to)
	}
	return r.Convert(context.Background(), in.(Object), source, target)
}

func (endpointScheme) Convert(in, _, _ any) error {
	return fmt.Errorf("%T converts only by version", in)
}

func (endpointScheme) ConvertFieldLabel(_ schema.GroupVersionKind, label, value string) (string, string, error) {
	return label, value, nil
}
