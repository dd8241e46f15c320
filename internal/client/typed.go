package client

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// Typed is the view of an [Interface] for one built-in type, such as *corev1.Pod.
type Typed[T Object] struct {
	c        Interface
	resource Resource
}

// For returns the typed view of c. It panics if T is not a type of k8s.io/api.
func For[T Object](c Interface) Typed[T] {
	obj := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(Object)
	kinds, _, err := scheme.Scheme.ObjectKinds(obj)
	if err != nil {
		panic(fmt.Sprintf("client.For: %v", err))
	}
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return Typed[T]{c: c, resource: resource}
}

// as converts obj, and turns no object into a nil T.
func as[T Object](obj Object) T {
	typed, _ := obj.(T)
	return typed
}

// Watch is [Interface.Watch].
func (t Typed[T]) Watch(ctx context.Context, q Query, changed func(old, cur T)) error {
	return t.c.Watch(ctx, t.resource, q, func(old, cur Object) { changed(as[T](old), as[T](cur)) })
}

// WatchEach is Watch for callers that treat both sides of a change alike, as in mapping an object
// to the keys that it concerns. It calls touched with the old state and the new, if they exist.
func (t Typed[T]) WatchEach(ctx context.Context, q Query, touched func(T)) error {
	return t.c.Watch(ctx, t.resource, q, func(old, cur Object) {
		if old != nil {
			touched(as[T](old))
		}
		if cur != nil {
			touched(as[T](cur))
		}
	})
}

// Get is [Interface.Get].
func (t Typed[T]) Get(key Key) (T, bool) {
	obj, ok := t.c.Get(t.resource, key)
	return as[T](obj), ok
}

// List is [Interface.List].
func (t Typed[T]) List(q Query) []T {
	objects := t.c.List(t.resource, q)
	typed := make([]T, len(objects))
	for i, obj := range objects {
		typed[i] = as[T](obj)
	}
	return typed
}

// Fetch is [Interface.Fetch].
func (t Typed[T]) Fetch(ctx context.Context, key Key) (T, error) {
	obj, err := t.c.Fetch(ctx, t.resource, key)
	return as[T](obj), err
}

// Create stores obj and returns it as stored.
func (t Typed[T]) Create(ctx context.Context, obj T) (T, error) {
	created, err := t.c.Create(ctx, t.resource, obj)
	return as[T](created), err
}

// Update replaces all of obj but its status. It conflicts if obj's resourceVersion is stale.
func (t Typed[T]) Update(ctx context.Context, obj T) (T, error) {
	return t.UpdatePart(ctx, "", obj)
}

// UpdateStatus replaces the status of obj. It conflicts if obj's resourceVersion is stale.
func (t Typed[T]) UpdateStatus(ctx context.Context, obj T) (T, error) {
	return t.UpdatePart(ctx, "status", obj)
}

// UpdatePart replaces what a subresource covers.
func (t Typed[T]) UpdatePart(ctx context.Context, subresource string, obj T) (T, error) {
	updated, err := t.c.Update(ctx, t.resource, subresource, obj)
	return as[T](updated), err
}

// editAttempts bounds Edit. Each conflict means that another writer made progress.
const editAttempts = 16

// Edit applies change to a copy of obj and writes it to the subresource ("" for the object
// itself). After a conflict it starts again from the latest state, so change must be right for
// any state of the object. If another object has taken the name, the error is NotFound.
func (t Typed[T]) Edit(ctx context.Context, obj T, subresource string, change func(T)) (T, error) {
	var none T
	for attempt := 1; ; attempt++ {
		edited := obj.DeepCopyObject().(T)
		change(edited)
		updated, err := t.UpdatePart(ctx, subresource, edited)
		if !apierrors.IsConflict(err) || attempt == editAttempts {
			return updated, err
		}
		latest, err := t.Fetch(ctx, KeyOf(obj))
		if err != nil {
			return none, err
		}
		if latest.GetUID() != obj.GetUID() {
			return none, apierrors.NewNotFound(t.resource.GroupResource(), obj.GetName())
		}
		obj = latest
	}
}

// Delete deletes this very object, never a later one of its name. That it is gone is no error.
func (t Typed[T]) Delete(ctx context.Context, obj T, options metav1.DeleteOptions) error {
	pinned := options.Preconditions == nil
	if pinned {
		options.Preconditions = metav1.NewUIDPreconditions(string(obj.GetUID()))
	}
	err := t.c.Delete(ctx, t.resource, KeyOf(obj), options)
	if apierrors.IsNotFound(err) || pinned && apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Post is [Interface.Post], for a subresource that answers only with a Status.
func (t Typed[T]) Post(ctx context.Context, subresource string, body Object) error {
	_, err := t.c.Post(ctx, t.resource, subresource, body)
	return err
}
