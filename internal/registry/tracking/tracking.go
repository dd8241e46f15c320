// Package tracking records who owns the fields that an ordinary write changes. It is a shortcut: it
// gives the answer of apimachinery's field manager in a tenth of the time, by comparing JSON text
// and skipping what is equal, and it declines every case that is not plain.
package tracking

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
)

const (
	fieldsType = "FieldsV1"
	// maxEntries is where the field manager starts to merge the oldest entries.
	maxEntries = 10
	// maxRemembered bounds the JSON that a tracker keeps.
	maxRemembered = 16 << 10
)

// unowned are the fields that nobody comes to own.
var unowned = []string{
	"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.creationTimestamp", "metadata.selfLink",
	"metadata.uid", "metadata.clusterName", "metadata.generation", "metadata.managedFields", "metadata.resourceVersion",
}

// Tracker tracks the writes to one resource or subresource.
type Tracker struct {
	schema                  *schema.Schema
	root                    schema.TypeRef
	apiVersion, subresource string
	ignored                 paths
	// latest spares the work for replicas, which come one after another.
	latest atomic.Pointer[creation]
}

// creation is the first write of an object, with the fields that it took.
type creation struct {
	old, cur, manager string
	entry             metav1.ManagedFieldsEntry
}

// paths is a tree of field names. A name with nothing below it stands for the whole field.
type paths map[string]paths

// New returns a tracker for objects of a type. It leaves out the fields at the ignored dotted paths.
func New(s *schema.Schema, root schema.TypeRef, apiVersion, subresource string, ignored []string) *Tracker {
	t := &Tracker{schema: s, root: root, apiVersion: apiVersion, subresource: subresource, ignored: paths{}}
	for _, dotted := range slices.Concat(unowned, ignored) {
		level := t.ignored
		for name := range strings.SplitSeq(dotted, ".") {
			if level[name] == nil {
				level[name] = paths{}
			}
			level = level[name]
		}
	}
	return t
}

// Update returns what entries become when manager replaces the JSON old with cur, or false if it
// cannot tell. It does not change entries.
func (t *Tracker) Update(entries []metav1.ManagedFieldsEntry, old, cur, manager string, now metav1.Time) ([]metav1.ManagedFieldsEntry, bool) {
	if len(entries) > 0 || len(cur) > maxRemembered {
		return t.update(entries, old, cur, manager, now)
	}
	if c := t.latest.Load(); c != nil && c.manager == manager && c.cur == cur && c.old == old {
		entry := *c.entry.DeepCopy()
		entry.Time = &now
		return []metav1.ManagedFieldsEntry{entry}, true
	}
	entries, ok := t.update(nil, old, cur, manager, now)
	if len(entries) == 1 {
		t.latest.Store(&creation{old, cur, manager, *entries[0].DeepCopy()})
	}
	return entries, ok
}

func (t *Tracker) update(entries []metav1.ManagedFieldsEntry, old, cur, manager string, now metav1.Time) ([]metav1.ManagedFieldsEntry, bool) {
	if len(entries) >= maxEntries || slices.ContainsFunc(entries, t.foreign) {
		return nil, false
	}
	d := differ{schema: t.schema}
	changes := d.compare(old, cur, t.root, t.ignored, 0)
	if d.declined {
		return nil, false
	}
	own := metav1.ManagedFieldsEntry{
		Manager: cmp.Or(manager, "unknown"), Operation: metav1.ManagedFieldsOperationUpdate,
		APIVersion: t.apiVersion, Subresource: t.subresource, FieldsType: fieldsType,
	}
	isOwn := func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == own.Manager && e.Operation == own.Operation && e.Subresource == own.Subresource
	}
	updated := append(make([]metav1.ManagedFieldsEntry, 0, len(entries)+1), entries...)
	if !slices.ContainsFunc(updated, isOwn) {
		updated = append(updated, own)
	}
	kept := updated[:0]
	for _, entry := range updated {
		var before string
		if entry.FieldsV1 != nil {
			before = entry.FieldsV1.GetRawString()
		}
		e := editor{takes: isOwn(entry)}
		after := e.root(before, changes)
		if e.declined {
			return nil, false
		}
		if after != before {
			entry.FieldsV1 = metav1.NewFieldsV1(after)
		}
		if e.took {
			entry.Time = &now
		}
		if after != "" {
			kept = append(kept, entry)
		}
	}
	if len(kept) == 0 {
		return nil, true
	}
	slices.SortFunc(kept, inOrder)
	return kept, true
}

// foreign reports whether an entry would have to be converted, or mended.
func (t *Tracker) foreign(e metav1.ManagedFieldsEntry) bool {
	return e.APIVersion != t.apiVersion || e.FieldsType != fieldsType || e.FieldsV1 == nil
}

func inOrder(a, b metav1.ManagedFieldsEntry) int {
	seconds := func(t *metav1.Time) int64 {
		if t == nil {
			return 0
		}
		return t.Unix()
	}
	return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a.Time), seconds(b.Time)),
		cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Subresource, b.Subresource))
}
