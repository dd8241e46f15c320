package crd

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/proa-run/proa/internal/crd/convert"
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/store"
)

// recast returns objects in a version, without the cache: they may never be stored. As upstream,
// only what is to be stored gets that version's defaults.
func (r *resource) recast(ctx context.Context, objects []kinds.Object, to string, withDefaults bool) ([]kinds.Object, error) {
	recast, foreign, places := make([]kinds.Object, len(objects)), []object(nil), []int(nil)
	for i, o := range objects {
		if same := *o.(object); same.APIVersion == to {
			recast[i] = &same
		} else {
			foreign, places = append(foreign, o.(object)), append(places, i)
		}
	}
	if len(foreign) == 0 {
		return recast, nil
	}
	converter, err := r.converter()
	if err != nil {
		return nil, err
	}
	s, err := r.versions.Schema(to)
	if err != nil {
		return nil, err
	}
	converted, err := converter(ctx, foreign, to)
	for i := 0; err == nil && i < len(converted); i++ {
		if _, err = s.Prune(converted[i]); withDefaults {
			s.GiveDefaults(converted[i])
		}
		recast[places[i]] = converted[i]
	}
	return recast, err
}

// show returns entries in a version. One that was stored in it, under today's schema, costs nothing.
func (r *resource) show(ctx context.Context, entries []*store.Entry, to string) (shown []*store.Entry, warning string, err error) {
	var keys []key
	var wanted []*store.Entry
	var places []int
	for i, entry := range entries {
		if o := entry.Object.(object); o.APIVersion != to || entry.Revision <= r.since {
			keys, wanted, places = append(keys, key{r.identity, o.APIVersion, to, o.UID, entry.Revision}), append(wanted, entry), append(places, i)
		}
	}
	if len(keys) == 0 {
		return entries, "", nil
	}
	var ttl time.Duration
	if r.webhook != nil {
		ttl = r.CacheTTL
	}
	results, hits, err := r.cache.fetch(ctx, keys, r.Clock.Now(), ttl, func(ctx context.Context, missing []int) ([]*store.Entry, error) {
		some := make([]*store.Entry, len(missing))
		for i, at := range missing {
			some[i] = wanted[at]
		}
		return r.work(ctx, some, to)
	})
	r.metrics.looked(r.definition.Name, hits, len(keys)-hits)
	if convert.Down(err) && !slices.Contains(results, nil) {
		warning, err = fmt.Sprintf("the conversion webhook of %s is down; these are its earlier results for the same states of the objects", r.definition.Name), nil
	}
	if err != nil {
		return nil, "", err
	}
	shown = slices.Clone(entries)
	for i, result := range results {
		shown[places[i]] = result
	}
	return shown, warning, nil
}

// work reads entries as their own version's schema does today, and converts them.
func (r *resource) work(ctx context.Context, entries []*store.Entry, to string) ([]*store.Entry, error) {
	objects := make([]kinds.Object, len(entries))
	for i, entry := range entries {
		o := entry.Object.(object)
		if s, err := r.versions.Schema(o.APIVersion); err == nil && entry.Revision <= r.since {
			o = o.Copy()
			o.Kind = r.names.Kind
			// A stored object reads back, whatever the schema has become.
			_ = s.Settle(o)
		}
		objects[i] = o
	}
	objects, err := r.recast(ctx, objects, to, false)
	if err != nil {
		return nil, err
	}
	shown := make([]*store.Entry, len(entries))
	for i, o := range objects {
		text, err := o.(object).MarshalJSON()
		if err != nil {
			return nil, err
		}
		// An object that reads as it was stored is not held twice.
		if shown[i] = entries[i]; len(text) != len(entries[i].JSON) || !reflect.DeepEqual(o, entries[i].Object) {
			shown[i] = &store.Entry{Object: o, JSON: text, Revision: entries[i].Revision}
		}
	}
	return shown, nil
}
