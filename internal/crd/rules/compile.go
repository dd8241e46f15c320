package rules

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
	"github.com/proa-run/proa/internal/kinds/check"
)

// maxEntries bounds the moves, defaults and expressions of one definition.
const maxEntries = 1000

// Compile checks a definition's rules against its schemas.
func Compile(d *apiextensions.Stored, versions *custom.Versions) (*Program, field.ErrorList) {
	p := &Program{versions: versions}
	return p, check.Run(func(root check.Field) {
		p.steps = map[string][]*step{}
		at := root.Child("metadata", "annotations").Key(Annotation)
		all, err := parse(d.Annotations[Annotation])
		if err != nil {
			at.Invalid(field.OmitValueType{}, "%v", err)
			return
		}
		for at, rule := range check.Items(at, all) {
			p.add(at, rule)
		}
		for _, version := range d.Spec.Versions {
			if first := d.Spec.Versions[0].Name; p.route(first, version.Name) == nil {
				at.Required("no rules lead from %s to %s; a rule may have only from and to", first, version.Name)
			}
		}
	})
}

func parse(text string) (all []Rule, err error) {
	documents, err := codec.Documents(strings.NewReader(text))
	if err != nil || len(documents) != 1 {
		return nil, errors.Join(errors.New("it must be one YAML list of rules"), err)
	}
	oddities, err := kjson.UnmarshalStrict(documents[0], &all)
	entries := len(all)
	for _, r := range all {
		entries += len(r.Move) + len(r.Default) + len(r.Compute) + len(r.DefaultBack) + len(r.ComputeBack)
	}
	if entries > maxEntries {
		return nil, fmt.Errorf("it has more than %d entries", maxEntries)
	}
	return all, errors.Join(append(oddities, err)...)
}

// side is one version of a rule.
type side struct {
	name string
	*custom.Schema
	// arriving is the step that leads to it, and set the fields that this sets.
	arriving *step
	set      map[string]bool
}

func (p *Program) add(at check.Field, rule Rule) {
	open := func(at check.Field, name string) *side {
		s, err := p.versions.Schema(name)
		if err != nil || strings.Contains(name, "/") {
			at.Invalid(name, "must name a version of the definition that has a schema")
			return nil
		}
		return &side{name, s, &step{to: name}, map[string]bool{}}
	}
	from, to := open(at.Child("from"), rule.From), open(at.Child("to"), rule.To)
	if from == nil || to == nil {
		return
	}
	// With one way between any two versions, no two rules can disagree.
	if p.route(from.name, to.name) != nil {
		at.Child("to").Invalid(to.name, "earlier rules lead there from %s already", from.name)
		return
	}
	for _, source := range slices.Sorted(maps.Keys(rule.Move)) {
		at := at.Child("move").Key(source)
		a, aSchema := from.claim(at, source)
		b, bSchema := to.claim(at, rule.Move[source])
		switch {
		case a == nil || b == nil:
		case a.lists() != b.lists():
			at.Invalid(rule.Move[source], "both paths must pass through as many lists")
		case aSchema.Type != bSchema.Type && aSchema.Type != "" && bSchema.Type != "":
			at.Invalid(rule.Move[source], "it has the type %s in %s and %s in %s; use compute and computeBack", aSchema.Type, from.name, bSchema.Type, to.name)
		default:
			to.arriving.moves, from.arriving.moves = append(to.arriving.moves, [2]path{a, b}), append(from.arriving.moves, [2]path{b, a})
		}
	}
	to.fill(at.Child("compute"), at.Child("default"), from, rule.Compute, rule.Default)
	from.fill(at.Child("computeBack"), at.Child("defaultBack"), to, rule.ComputeBack, rule.DefaultBack)
	for _, clash := range clashes(nil, from.Structural, to.Structural, func(p path) bool { return from.set[p.String()] && to.set[p.String()] }) {
		at.Required("%s has different types in %s and %s, so it needs compute and computeBack", clash, from.name, to.name)
	}
	p.steps[from.name], p.steps[to.name] = append(p.steps[from.name], to.arriving), append(p.steps[to.name], from.arriving)
}

// find returns a nil path if the version has no such field.
func (s *side) find(at check.Field, text string) (path, *schema.Structural) {
	p, err := parsePath(text)
	if err != nil {
		at.Invalid(text, "%v", err)
		return nil, nil
	}
	found, err := p.in(s.Structural)
	if err != nil {
		at.Invalid(text, "%s %v", s.name, err)
		return nil, nil
	}
	return p, found
}

// claim is find for a field that only one entry may set.
func (s *side) claim(at check.Field, text string) (path, *schema.Structural) {
	if s.set[text] {
		at.Invalid(text, "another entry sets this field of %s", s.name)
	}
	s.set[text] = true
	return s.find(at, text)
}

func (s *side) fill(computing, defaulting check.Field, source *side, expressions map[string]string, defaults map[string]any) {
	for _, text := range slices.Sorted(maps.Keys(expressions)) {
		at := computing.Key(text)
		if p, target := s.claim(at, text); p.lists() > 0 {
			at.Invalid(text, "compute the whole list, with map()")
		} else if p != nil {
			value, err := compileExpression(expressions[text], source.Structural, target)
			if err != nil {
				at.Invalid(expressions[text], "%v", err)
			}
			s.arriving.computed = append(s.arriving.computed, assignment{p, value})
		}
	}
	for _, text := range slices.Sorted(maps.Keys(defaults)) {
		at, value := defaulting.Key(text), defaults[text]
		if p, target := s.find(at, text); p != nil {
			at.Add(validation.ValidateCustomResource(at.Path(), value, validation.NewSchemaValidatorFromOpenAPI(target.ToKubeOpenAPI()))...)
			s.arriving.defaults = append(s.arriving.defaults, assignment{p, func(*custom.Object) (any, error) { return value, nil }})
		}
	}
}

// clashes returns the fields that both versions have, with types that differ, unless they are handled.
func clashes(at path, a, b *schema.Structural, handled func(path) bool) (found []path) {
	if handled(at) || a.Type == "" || b.Type == "" {
		return nil
	}
	if a.Type != b.Type {
		return []path{at}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Properties)) {
		if other, shared := b.Properties[name]; shared {
			found = append(found, clashes(append(slices.Clip(at), name), new(a.Properties[name]), &other, handled)...)
		}
	}
	if a.Items != nil && b.Items != nil {
		found = append(found, clashes(append(slices.Clip(at), every), a.Items, b.Items, handled)...)
	}
	return found
}
