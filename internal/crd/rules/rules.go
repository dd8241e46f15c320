// Package rules converts custom objects by the rules in an annotation of their definition, and
// loses nothing: what the other version cannot hold rides along in an annotation of the object.
package rules

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-run/proa/internal/crd/custom"
)

// Annotation holds a definition's rules.
const Annotation = "proa.run/conversion"

// Rule relates two versions. Its maps are keyed by dotted paths.
type Rule struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Move maps paths of From to paths of To. It holds in both directions.
	Move map[string]string `json:"move"`
	// Default and Compute set fields of To, and the other two fields of From.
	Default     map[string]any    `json:"default"`
	Compute     map[string]string `json:"compute"`
	DefaultBack map[string]any    `json:"defaultBack"`
	ComputeBack map[string]string `json:"computeBack"`
}

// Program is a definition's rules, compiled.
type Program struct {
	versions *custom.Versions
	// steps holds, for each version, those that lead away from it.
	steps map[string][]*step
}

// step is one direction of a rule.
type step struct {
	to       string
	moves    [][2]path
	defaults []assignment
	computed []assignment
}

type assignment struct {
	at path
	// value is given the object before the step. It returns nil to leave the field out.
	value func(*custom.Object) (any, error)
}

// route returns the fewest steps from one version to another, or nil.
func (p *Program) route(from, to string) []*step {
	routes := map[string][]*step{from: {}}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, s := range p.steps[queue[0]] {
			if routes[s.to] == nil {
				routes[s.to], queue = append(slices.Clip(routes[queue[0]]), s), append(queue, s.to)
			}
		}
	}
	return routes[to]
}

func (s *step) apply(before *custom.Object) (*custom.Object, error) {
	after, source := *before, before.Fields()
	fields := runtime.DeepCopyJSON(source)
	// All fields leave before any arrives, so that two can trade places.
	for _, move := range s.moves {
		move[0].remove(fields)
	}
	for _, move := range s.moves {
		move[0].each(source, nil, func(indexes []int, value any) { move[1].set(fields, indexes, value, true) })
	}
	for i, a := range slices.Concat(s.computed, s.defaults) {
		value, err := a.value(before)
		if err != nil {
			return nil, fmt.Errorf("%s of %s: %w", a.at, s.to, err)
		}
		if computed := i < len(s.computed); value != nil {
			a.at.set(fields, nil, value, computed)
		} else if computed {
			a.at.remove(fields)
		}
	}
	after.SetFields(fields)
	return &after, nil
}

// plainly converts by the rules alone, into what the version's schema would store.
func (p *Program) plainly(o *custom.Object, to string) (converted *custom.Object, err error) {
	steps := p.route(custom.VersionOf(o.APIVersion), custom.VersionOf(to))
	if len(steps) == 0 {
		return nil, fmt.Errorf("no rule leads from %s to %s", o.APIVersion, to)
	}
	for _, s := range steps {
		if o, err = s.apply(o); err != nil {
			return nil, err
		}
	}
	schema, err := p.versions.Schema(to)
	if err != nil {
		return nil, err
	}
	o.APIVersion = to
	return o, schema.Settle(o)
}

// Convert returns a new object of another apiVersion. Converted back, it is the same as before.
func (p *Program) Convert(o *custom.Object, to string) (*custom.Object, error) {
	baggage := unpack(o.Annotations[KeptAnnotation])
	converted, back, err := p.thereAndBack(o, to, baggage[custom.VersionOf(to)])
	if err != nil && baggage[custom.VersionOf(to)] != nil {
		// Anyone who may write the object may write its annotation, and must not make it unreadable.
		converted, back, err = p.thereAndBack(o, to, nil)
	}
	if err != nil {
		return nil, err
	}
	converted.ObjectMeta = *o.DeepCopy()
	delete(baggage, custom.VersionOf(to))
	baggage[custom.VersionOf(o.APIVersion)] = difference(o.Fields(), back.Fields())
	return converted, pack(baggage, converted)
}

func (p *Program) thereAndBack(o *custom.Object, to string, remembered *kept) (there, back *custom.Object, err error) {
	if there, err = p.plainly(o, to); err != nil {
		return nil, nil, err
	}
	if remembered != nil {
		schema, _ := p.versions.Schema(to)
		fields, ok := remembered.restore(there.Fields()).(map[string]any)
		if !ok || !wellTyped(fields, schema.Structural) {
			return nil, nil, errors.New("what was kept does not fit the schema")
		}
		there.SetFields(fields)
		if _, err = schema.Prune(there); err != nil {
			return nil, nil, err
		}
	}
	if back, err = p.plainly(there, o.APIVersion); err != nil {
		return nil, nil, fmt.Errorf("it could not be converted back: %w", err)
	}
	return there, back, nil
}
