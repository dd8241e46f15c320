package registry

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/store"
)

// Endpoint returns the endpoint that the write came through.
func (w *Write) Endpoint() *Endpoint { return w.endpoint }

// Replacements counts the calls of Replace.
func (w *Write) Replacements() int { return w.replaced }

// Forms returns the endpoints through which the write could have come, its own first. The others
// are those of other versions.
func (w *Write) Forms() []*Endpoint {
	forms := []*Endpoint{w.endpoint}
	for _, k := range w.registry.Versions(w.Kind) {
		if e := w.registry.Endpoint(k.Resource(), w.Subresource); e != nil && k.Resource() != w.Kind.Resource() {
			forms = append(forms, e)
		}
	}
	return forms
}

// Bodies returns the write's object and the old one as a client of one of its Forms sees them.
func (w *Write) Bodies(ctx context.Context, form *Endpoint) (obj, old Object, err error) {
	show := func(obj Object) (Object, error) {
		switch {
		case obj == nil || form.action != nil || w.Operation == Connect:
			return obj, nil
		case w.Subresource == scaleSubresource:
			return w.endpoint.scaleOf(obj), nil
		}
		return w.registry.Convert(ctx, obj, w.Kind, form.Kind)
	}
	if obj, err = show(w.Object); err == nil {
		old, err = show(w.Old)
	}
	return obj, old, err
}

// Replace puts the JSON of a changed body in the object's place, for a plugin that mutates. All
// plugins then mutate a second time, so that they see the change.
func (w *Write) Replace(ctx context.Context, form *Endpoint, text []byte) error {
	if w.Operation == Connect {
		return errors.New("the options of a connection cannot be changed")
	}
	obj, err := form.Decode(&Request{}, codec.JSON, text)
	if err != nil {
		return err
	}
	if obj.GetNamespace() != w.Object.GetNamespace() || w.Name != "" && obj.GetName() != w.Name {
		return fmt.Errorf("the object cannot become %s", store.KeyOf(obj))
	}
	obj.GetObjectKind().SetGroupVersionKind(form.Body)
	form.defaults(obj)
	w.replaced++
	if scale, ok := obj.(*autoscalingv1.Scale); ok {
		w.Kind.Scale.Set(w.Object, scale.Spec.Replicas)
		return nil
	}
	if form.action == nil {
		if obj, err = w.registry.Convert(ctx, obj, form.Kind, w.Kind); err != nil {
			return err
		}
	}
	if w.Operation == Create && form.action == nil {
		wipeSystemFields(obj)
	}
	obj.SetManagedFields(w.Object.GetManagedFields())
	reflect.ValueOf(w.Object).Elem().Set(reflect.ValueOf(obj).Elem())
	return nil
}

// Note adds an annotation to the request's audit record, if it has one.
func (req *Request) Note(key, value string) {
	if req.Annotate != nil {
		req.Annotate(key, value)
	}
}

// Types returns the structure of the endpoint's Body, as server-side apply knows it.
func (e *Endpoint) Types() managedfields.TypeConverter { return e.types() }

// OfKind returns the endpoint of a kind's resource, or nil if it is not served.
func (r *Registry) OfKind(name schema.GroupVersionKind) *Endpoint {
	if k := r.kind(name); k != nil {
		return r.Endpoint(k.Resource(), "")
	}
	return nil
}

// Mirror calls changed for each object of a built-in resource, and then for every change, before
// the write returns. It runs inside the store, so it must be quick, and must not read the resource.
func (r *Registry) Mirror(resource schema.GroupVersionResource, changed func(old, cur Object)) {
	r.Endpoint(resource, "").stored.Mirror(func(event store.Event) { changed(objectOf(event.Old), objectOf(event.New)) })
}
