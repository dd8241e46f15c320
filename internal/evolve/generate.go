package evolve

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp/syntax"
	"slices"
	"strings"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/crd/custom"
)

// maxValues bounds a generated object, whose schema may have thousands of fields.
const maxValues = 3000

// Generate returns up to n valid objects of a version, from the nearly empty to the nearly full. A
// schema's rules in CEL are not solved: what breaks one is taken out again, or the object is dropped.
func (s *Subject) Generate(version string, n int, seed uint64) (objects []*custom.Object) {
	schema, random := s.schema(version), rand.New(rand.NewPCG(seed, 0))
	for try := 0; try < 5*n && len(objects) < n; try++ {
		name := fmt.Sprint("generated-", try)
		o := &custom.Object{TypeMeta: metav1.TypeMeta{APIVersion: s.apiVersion(version), Kind: s.Spec.Names.Kind}, ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), ResourceVersion: "1", Generation: 1, Finalizers: []string{"example.com/kept"},
			Labels: map[string]string{"example.com/kept": "yes"}, Annotations: map[string]string{"example.com/kept": "yes"},
		}}
		if s.Spec.Scope == v1.NamespaceScoped {
			o.Namespace = metav1.NamespaceDefault
		}
		g := generator{Rand: random, density: []float64{1, 0.8, 0.5, 0.2}[try%4], left: maxValues}
		o.SetFields(g.object(schema.Structural))
		if schema.Settle(o) == nil && repair(schema, o) {
			objects = append(objects, o)
		}
	}
	return objects
}

// repair takes out the fields that are wrong, and reports whether the object is then valid.
func repair(schema *custom.Schema, o *custom.Object) bool {
	for range 6 {
		wrong := schema.Validate(o, nil, false)
		if len(wrong) == 0 {
			return true
		}
		fields := o.Fields()
		for _, err := range wrong {
			// Of a list's item, or of a missing field, only what holds it can go.
			path, _, inList := strings.Cut(err.Field, "[")
			names := strings.Split(path, ".")
			if !inList && err.Type == field.ErrorTypeRequired {
				names = names[:len(names)-1]
			}
			if len(names) > 1 {
				unstructured.RemoveNestedField(fields, names...)
			}
		}
		o.SetFields(fields)
		schema.GiveDefaults(o)
	}
	return false
}

type generator struct {
	*rand.Rand
	// density is the chance of an optional field.
	density float64
	left    int
}

func (g *generator) value(s *schema.Structural) any {
	g.left--
	limits := ptr.Deref(s.ValueValidation, schema.ValueValidation{})
	switch {
	case len(limits.Enum) > 0:
		return runtime.DeepCopyJSONValue(limits.Enum[g.IntN(len(limits.Enum))].Object)
	case s.Type == "object":
		return g.object(s)
	case s.Type == "array":
		list := []any{}
		for range g.between(limits.MinItems, limits.MaxItems, 3) {
			list = append(list, g.value(s.Items))
		}
		return list
	case s.Type == "boolean":
		return g.IntN(2) == 0
	case s.Type == "integer", s.Type == "number", s.XIntOrString:
		return g.number(limits, s.Type == "number")
	}
	return g.text(limits)
}

func (g *generator) between(least, most *int64, span int64) int64 {
	low := min(ptr.Deref(least, 0), maxValues)
	return low + g.Int64N(max(min(ptr.Deref(most, low+span)-low, span), 0)+1)
}

func (g *generator) object(s *schema.Structural) map[string]any {
	object, limits := map[string]any{}, ptr.Deref(s.ValueValidation, schema.ValueValidation{})
	names := slices.Sorted(maps.Keys(s.Properties))
	g.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		if slices.Contains(limits.Required, name) || name == "spec" || g.left > 0 && g.Float64() < g.density {
			object[name] = g.value(new(s.Properties[name]))
		}
	}
	if more := s.AdditionalProperties; more != nil && more.Structural != nil {
		for i := range g.between(limits.MinProperties, limits.MaxProperties, 2) {
			object[fmt.Sprint("key", i)] = g.value(more.Structural)
		}
	} else if s.XPreserveUnknownFields {
		object["anything"] = "kept"
	}
	if s.XEmbeddedResource {
		object["apiVersion"], object["kind"], object["metadata"] = "v1", "ConfigMap", map[string]any{"name": "inner"}
	}
	return object
}

func (g *generator) number(limits schema.ValueValidation, fractional bool) any {
	low := ptr.Deref(limits.Minimum, min(0, ptr.Deref(limits.Maximum, 0)))
	high := ptr.Deref(limits.Maximum, max(low, 0)+1000)
	x := math.Ceil(max(min([]float64{low, high, low + 1, low + g.Float64()*min(high-low, 1000)}[g.IntN(4)], 1<<53), -1<<53))
	if step := limits.MultipleOf; step != nil {
		x = math.Round(x / *step) * *step
	} else if fractional && x+1 <= high && g.IntN(2) == 0 {
		x += 0.5
	}
	if x != math.Trunc(x) {
		return x
	}
	return int64(x)
}

var formats = map[string]string{
	"date-time": "2025-01-02T03:04:05Z", "datetime": "2025-01-02T03:04:05Z", "date": "2025-01-02", "duration": "1m30s", "byte": base64.StdEncoding.EncodeToString([]byte("bytes")),
	"uri": "https://example.com/a", "email": "a@example.com", "hostname": "example.com", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "cidr": "192.0.2.0/24",
	"mac": "02:00:00:00:00:01", "uuid": "6ba7b810-9dad-41d1-80b4-00c04fd430c8",
}

func (g *generator) text(limits schema.ValueValidation) string {
	if example, known := formats[limits.Format]; known {
		return example
	}
	var text strings.Builder
	if pattern, err := syntax.Parse(limits.Pattern, syntax.Perl); err == nil && limits.Pattern != "" {
		g.match(pattern, &text)
		return text.String()
	}
	for range g.between(new(max(ptr.Deref(limits.MinLength, 0), 1)), limits.MaxLength, 7) {
		text.WriteRune('a' + g.Int32N(26))
	}
	return text.String()
}

// match writes a text that a pattern matches.
func (g *generator) match(pattern *syntax.Regexp, text *strings.Builder) {
	switch pattern.Op {
	case syntax.OpLiteral:
		text.WriteString(string(pattern.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		text.WriteRune('a' + g.Int32N(26))
	case syntax.OpCharClass:
		if len(pattern.Rune) > 0 {
			bounds := pattern.Rune[2*g.IntN(len(pattern.Rune)/2):]
			low := max(bounds[0], min(bounds[1], '!'))
			text.WriteRune(low + g.Int32N(min(bounds[1]-low, 25)+1))
		}
	case syntax.OpAlternate:
		g.match(pattern.Sub[g.IntN(len(pattern.Sub))], text)
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		for range map[syntax.Op]int{syntax.OpStar: g.IntN(3), syntax.OpPlus: 1 + g.IntN(3), syntax.OpQuest: g.IntN(2), syntax.OpRepeat: pattern.Min}[pattern.Op] {
			g.match(pattern.Sub[0], text)
		}
	default:
		for _, part := range pattern.Sub {
			g.match(part, text)
		}
	}
}
