package evolve

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/crd/custom"
)

// maxShrinks bounds the smaller objects that are tried for one finding.
const maxShrinks = 400

// shrink takes fields and items out of a finding's object, for as long as it stays valid and fails alike.
func (s *Subject) shrink(ctx context.Context, f *Finding) {
	o, schema, tries := f.Smallest.Copy(), s.schema(f.From), 0
	fields, wasValid := o.Fields(), len(schema.Validate(o, nil, false)) == 0
	stillFails := func() bool {
		candidate := *o
		candidate.SetFields(maps.Clone(fields))
		smaller := candidate.Copy()
		if schema.GiveDefaults(smaller); tries >= maxShrinks || wasValid && len(schema.Validate(smaller, nil, false)) > 0 {
			return false
		}
		tries++
		flaws, err := s.examine(ctx, []*custom.Object{smaller}, f.To)
		if err != nil {
			return false
		}
		i := slices.IndexFunc(flaws[0], f.like)
		if i >= 0 {
			f.flaw, f.Smallest = flaws[0][i], candidate.Copy()
		}
		return i >= 0
	}
	whole := o.ObjectMeta
	if o.ObjectMeta = (metav1.ObjectMeta{Name: o.Name, Namespace: o.Namespace}); !stillFails() {
		o.ObjectMeta = whole
	}
	reduce(fields, func(any) {}, stillFails)
}

// reduce tries a value without each of its parts. replace puts a shorter list in its place.
func reduce(value any, replace func(any), stillFails func() bool) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			inner := value[name]
			if delete(value, name); !stillFails() {
				value[name] = inner
				reduce(inner, func(shorter any) { value[name] = shorter }, stillFails)
			}
		}
	case []any:
		for i := len(value) - 1; i >= 0; i-- {
			shorter := slices.Delete(slices.Clone(value), i, i+1)
			if replace(shorter); stillFails() {
				value = shorter
			} else {
				replace(value)
				reduce(value[i], func(shorter any) { value[i] = shorter }, stillFails)
			}
		}
	}
}
