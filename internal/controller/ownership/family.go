// Package ownership keeps the tie between an owner and the objects that it controls: which owner
// a change concerns, and the adoption and release of objects as their labels come to match its
// selector or cease to.
package ownership

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/selection"
	"github.com/proa-run/proa/internal/loop"
)

// Family relates owners of type O to children of type C.
type Family[O, C client.Object] struct {
	// Adopted, if set, edits a child in the write that adopts it.
	Adopted func(O, C)
	// Eligible, if set, is a further test that a child must pass to be adopted or kept.
	Eligible func(O, C) bool

	env      *loop.Env
	kind     schema.GroupVersionKind
	owners   client.Typed[O]
	children client.Typed[C]
	selector func(O) *metav1.LabelSelector
	// selectors finds the owners that could adopt an orphan.
	selectors selection.Index

	mu sync.Mutex
	// searched holds the owners that no orphan can match. A search costs what the selector's
	// narrowest term selects, which may be a whole namespace, so it is not repeated without cause.
	searched map[client.Key]version
}

type version struct {
	uid        types.UID
	generation int64
}

// New returns the family of the owners of one kind.
func New[O, C client.Object](env *loop.Env, kind schema.GroupVersionKind, selector func(O) *metav1.LabelSelector) *Family[O, C] {
	return &Family[O, C]{
		env: env, kind: kind, selector: selector,
		owners: client.For[O](env.Client), children: client.For[C](env.Client),
		searched: map[client.Key]version{},
	}
}

// Watch calls wake with an owner's key when it changes, when a child of it does, and when an
// orphan appears that it could adopt.
func (f *Family[O, C]) Watch(ctx context.Context, wake func(client.Key)) error {
	return f.WatchEach(ctx, wake, func(owner client.Key, _ C) { wake(owner) })
}

// WatchEach is Watch for a caller that wants to know which child changed. It calls touched for each
// state, old and new, of such a child, and for an orphan with each owner that could adopt it.
func (f *Family[O, C]) WatchEach(ctx context.Context, wake func(client.Key), touched func(owner client.Key, child C)) error {
	if err := f.owners.Watch(ctx, client.Query{}, func(old, cur O) { wake(f.ownerChanged(old, cur)) }); err != nil {
		return err
	}
	return f.children.Watch(ctx, client.Query{}, func(old, cur C) {
		for _, child := range []C{old, cur} {
			if absent(child) {
				continue
			}
			if owner, ok := Controller(child, f.kind); ok {
				touched(owner, child)
			}
		}
		if !absent(cur) && adoptable(cur) && (absent(old) || !adoptable(old) || !maps.Equal(old.GetLabels(), cur.GetLabels())) {
			f.offer(cur, touched)
		}
	})
}

// ownerChanged keeps the index of selectors, and returns the owner's key.
func (f *Family[O, C]) ownerChanged(old, cur O) client.Key {
	if absent(cur) {
		f.selectors.Set(client.KeyOf(old), nil)
		f.searchAgain(client.KeyOf(old))
		return client.KeyOf(old)
	}
	key := client.KeyOf(cur)
	if absent(old) || !reflect.DeepEqual(f.selector(old), f.selector(cur)) {
		selector, _ := f.selectorOf(cur) // An invalid one selects nothing, and Claim says so.
		f.selectors.Set(key, selector)
		// An orphan that came between an early search and now was offered to nobody.
		f.searchAgain(key)
	}
	return key
}

func (f *Family[O, C]) offer(orphan C, touched func(client.Key, C)) {
	for _, owner := range f.selectors.Selecting(orphan) {
		f.searchAgain(owner)
		touched(owner, orphan)
	}
}

// Owner returns the owner of a key, if it exists.
func (f *Family[O, C]) Owner(key client.Key) (O, bool) {
	owner, ok := f.owners.Get(key)
	if !ok {
		f.searchAgain(key)
	}
	return owner, ok
}

// Children lists what owner controls now, by name.
func (f *Family[O, C]) Children(owner O) []C {
	return Controlled(f.children, owner)
}

func (f *Family[O, C]) selectorOf(owner O) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(f.selector(owner))
	if err != nil {
		return nil, fmt.Errorf("%s %s has an invalid selector: %w", f.kind.Kind, client.KeyOf(owner), err)
	}
	return selector, nil
}

// Controlled lists the objects whose controller is owner, by name.
func Controlled[C client.Object](children client.Typed[C], owner metav1.Object) []C {
	owned := children.List(client.Query{Namespace: owner.GetNamespace(), Owner: owner.GetUID()})
	return slices.DeleteFunc(owned, func(child C) bool { return !metav1.IsControlledBy(child, owner) })
}

// Controller returns the key of child's controller, if it has one of this kind.
func Controller(child metav1.Object, kind schema.GroupVersionKind) (client.Key, bool) {
	ref := metav1.GetControllerOfNoCopy(child)
	if ref == nil || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() != kind.GroupKind() {
		return client.Key{}, false
	}
	return client.Key{Namespace: child.GetNamespace(), Name: ref.Name}, true
}

func adoptable(child metav1.Object) bool {
	return metav1.GetControllerOfNoCopy(child) == nil && child.GetDeletionTimestamp() == nil
}

func matches(selector labels.Selector, child metav1.Object) bool {
	return selector.Matches(labels.Set(child.GetLabels()))
}

// absent reports whether obj is the nil that stands for one side of a creation or deletion.
func absent(obj client.Object) bool { return reflect.ValueOf(obj).IsNil() }
