package registry

import (
	"context"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/store"
)

// show returns an entry in the form of the endpoint's kind.
func (e *Endpoint) show(ctx context.Context, entry *store.Entry) (Item, error) {
	if e.Kind.View == nil {
		return Item{entry.Object, entry.JSON}, nil
	}
	items, err := e.showAll(ctx, []*store.Entry{entry})
	if err != nil {
		return Item{}, err
	}
	return items[0], nil
}

func (e *Endpoint) showAll(ctx context.Context, entries []*store.Entry) ([]Item, error) {
	items := make([]Item, len(entries))
	if e.Kind.View == nil {
		for i, entry := range entries {
			items[i] = Item{entry.Object, entry.JSON}
		}
		return items, nil
	}
	stored := make([]Object, len(entries))
	for i, entry := range entries {
		stored[i] = entry.Object
	}
	shown, err := fromStored(ctx, e.Kind, stored)
	for i, obj := range shown {
		items[i].Object = obj
	}
	return items, err
}

func fromStored(ctx context.Context, k *kinds.Kind, stored []Object) ([]Object, error) {
	if k.View == nil {
		return stored, nil
	}
	shown, err := k.View.FromStored(ctx, stored)
	for _, obj := range shown {
		obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	}
	return shown, err
}

// toStored returns an object of kind k in the form that is stored.
func (r *Registry) toStored(ctx context.Context, k *kinds.Kind, obj Object) (Object, error) {
	if k.View == nil {
		return obj, nil
	}
	stored, err := k.View.ToStored(ctx, []Object{obj})
	if err != nil {
		return nil, err
	}
	stored[0].GetObjectKind().SetGroupVersionKind(r.Endpoint(k.View.Of, "").Body)
	return stored[0], nil
}
