package evolve

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-run/proa/internal/crd/convert"
	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/crd/rules"
)

var keptAnnotation = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations"), fieldpath.MakePathOrDie("metadata", "annotations", rules.KeptAnnotation))

// repairOwners restates an object's managedFields in its own version. An entry that names a version
// which is later removed would break server-side apply.
func (s *Subject) repairOwners(ctx context.Context, o *custom.Object) (repaired bool, err error) {
	if !slices.ContainsFunc(o.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.APIVersion != o.APIVersion }) {
		return false, nil
	}
	var entries []metav1.ManagedFieldsEntry
	var sets []*fieldpath.Set
	for _, entry := range o.ManagedFields {
		owned := &fieldpath.Set{}
		if entry.FieldsV1 == nil || owned.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
			continue
		}
		if entry.APIVersion != o.APIVersion {
			if owned, err = s.translate(ctx, o, entry.APIVersion, owned); err != nil {
				return false, err
			}
		}
		entry.APIVersion = o.APIVersion
		// A manager that has updated in two versions now has one entry.
		if i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource
		}); i >= 0 {
			sets[i] = sets[i].Union(owned)
		} else {
			entries, sets = append(entries, entry), append(sets, owned)
		}
	}
	for i := range entries {
		text, failure := sets[i].ToJSON()
		entries[i].FieldsV1, err = metav1.NewFieldsV1(string(text)), errors.Join(err, failure)
	}
	if o.ManagedFields = entries; len(entries) == 0 {
		// This is how a client asks for no owners.
		o.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
	return true, err
}

// translate returns the fields of an object that stand for some fields of another version: those
// that both versions have, and those that change when the others are taken away before a conversion.
func (s *Subject) translate(ctx context.Context, o *custom.Object, apiVersion string, owned *fieldpath.Set) (*fieldpath.Set, error) {
	now, err := s.versions.ObjectToTyped(o, typed.AllowDuplicates)
	if err != nil {
		return owned, nil //nolint:nilerr // The server cannot track such an object either.
	}
	// Compared with nothing, every field counts as added, also those that only hold others.
	all, err := now.Empty().Compare(now)
	if err != nil {
		return nil, err
	}
	shared := owned.Intersection(all.Added)
	moved := owned.Leaves().Difference(shared)
	if moved.Empty() || s.schema(apiVersion) == nil {
		return shared, nil
	}
	changed, err := s.effectOf(ctx, o, now, apiVersion, moved)
	if err != nil && !convert.Down(err) {
		// The conversion needs those fields, so they lose their owner.
		return shared, nil
	} else if err != nil {
		return nil, err
	}
	return shared.Union(changed.Difference(keptAnnotation)), nil
}

func (s *Subject) effectOf(ctx context.Context, o *custom.Object, now *typed.TypedValue, apiVersion string, fields *fieldpath.Set) (*fieldpath.Set, error) {
	former, err := s.to(ctx, []*custom.Object{o}, custom.VersionOf(apiVersion))
	if err != nil {
		return nil, err
	}
	value, err := s.versions.ObjectToTyped(former[0], typed.AllowDuplicates)
	if err != nil {
		return nil, err
	}
	content, _ := value.RemoveItems(fields).AsValue().Unstructured().(map[string]any)
	former[0].SetFields(content)
	if err := s.schema(apiVersion).Settle(former[0]); err != nil {
		return nil, err
	}
	without, err := s.to(ctx, former, custom.VersionOf(o.APIVersion))
	if err == nil {
		value, err = s.versions.ObjectToTyped(without[0], typed.AllowDuplicates)
	}
	if err != nil {
		return nil, err
	}
	difference, err := now.Compare(value)
	if err != nil {
		return nil, err
	}
	return difference.Removed.Union(difference.Modified), nil
}
