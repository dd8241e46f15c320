package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Case is one request about a seed. Op, Path and Value are a JSON patch operation; without them the
// seed is sent unchanged.
type Case struct {
	Verb   string `json:"verb"`
	Change string `json:"change,omitempty"`
	Op     string `json:"op,omitempty"`
	Path   string `json:"path,omitempty"`
	Value  string `json:"value,omitempty"`
	// Field is the field changed, such as "core.v1.Container.image".
	Field string `json:"field,omitempty"`
}

func (c Case) String() string {
	if c.Op == "" {
		return c.Verb + " unchanged"
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s: %s %s", c.Verb, c.Path, c.Change, shorten(c.Value, 100)))
}

// place is where a value is in a seed, and what the schema says of it.
type place struct {
	pointer string
	field   string
	shape   *shape
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")

// walk visits a value and all values within it.
func (s Schema) walk(value any, at place, visit func(value any, at place)) {
	visit(value, at)
	definition, sh := s.resolve(at.shape)
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			s.walk(item, place{at.pointer + "/" + strconv.Itoa(i), at.field, sh.Items}, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			child := place{at.pointer + "/" + escapePointer.Replace(key), at.field, sh.Values}
			if sh.Properties != nil {
				child.field, child.shape = definition+"."+key, sh.Properties[key]
			}
			if child.shape != nil {
				s.walk(value[key], child, visit)
			}
		}
	}
}

// Cases returns every case of every seed, in the seeds' order.
func (s Schema) Cases(seeds []*Seed) ([][]Case, error) {
	// A field that a seed lacks is set to what another seed has there, which is valid in itself.
	donors := map[string]any{}
	for _, seed := range seeds {
		root := s.of(seed.GroupVersionKind())
		if root == nil {
			return nil, fmt.Errorf("upstream does not describe the kind of the seed %s", seed.ID())
		}
		s.walk(seed.Object, place{shape: root}, func(value any, at place) {
			if _, ok := donors[at.field]; !ok {
				donors[at.field] = value
			}
		})
	}
	all := make([][]Case, len(seeds))
	for i, seed := range seeds {
		g := generator{schema: s, seed: seed, donors: donors, repeats: map[string]int{}}
		s.walk(seed.Object, place{shape: s.of(seed.GroupVersionKind())}, g.visit)
		all[i] = append(unchanged(seed, g.cases), g.cases...)
	}
	return all, nil
}

// unchanged returns the cases that send the seed as it is, once by each verb.
func unchanged(seed *Seed, changed []Case) []Case {
	cases := []Case{{Verb: verbCreate}}
	if !seed.isReview() {
		cases = append(cases, Case{Verb: verbTable}, Case{Verb: verbDelete})
	}
	for _, c := range changed {
		if plain := (Case{Verb: c.Verb}); !slices.Contains(cases, plain) {
			cases = append(cases, plain)
		}
	}
	return cases
}

type generator struct {
	schema  Schema
	seed    *Seed
	donors  map[string]any
	repeats map[string]int
	cases   []Case
}

func (g *generator) visit(value any, at place) {
	definition, sh := g.schema.resolve(at.shape)
	if at.pointer != "" {
		g.add(at, change{name: "drop", op: "remove"})
		for _, c := range changesTo(value, definition, sh) {
			if !reflect.DeepEqual(c.value, value) || c.below != "" {
				g.add(at, c)
			}
		}
	}
	present, _ := value.(map[string]any)
	for _, name := range fields(definition, sh) {
		if _, ok := present[name]; ok || name == "status" && at.pointer == "" {
			continue
		}
		sibling := place{pointer: at.pointer + "/" + name, field: definition + "." + name}
		value, ok := g.donors[sibling.field]
		if !ok {
			value = g.schema.example(sh.Properties[name])
		}
		g.add(sibling, change{name: "set", op: "add", value: value})
	}
}

var (
	indexes = regexp.MustCompile(`/\d+\b`)
	// sharedMetadata matches the fields whose rules are the same for all kinds.
	// They are changed in one seed, the one with owners.
	sharedMetadata = regexp.MustCompile(`^/(apiVersion|kind|metadata/(namespace|uid|selfLink|resourceVersion|generation|ownerReferences|finalizers|\w+(Timestamp|Seconds)))$|/managedFields$`)
)

// switchedOffHere matches a field that is switched off in upstream in only one of its places.
var switchedOffHere = regexp.MustCompile(`/(containers|ephemeralContainers)/\d+/restartPolicy$`)

// mostRepeats bounds how many items of one list get the same change.
const mostRepeats = 3

func (g *generator) add(at place, c change) {
	takesAll := len(g.seed.GetOwnerReferences()) > 0
	if switchedOffHere.MatchString(at.pointer) || sharedMetadata.MatchString(at.pointer) && !takesAll {
		return
	}
	same := indexes.ReplaceAllString(at.pointer, "") + " " + c.name
	if g.repeats[same]++; g.repeats[same] > mostRepeats {
		return
	}
	var value []byte
	if c.op != "remove" {
		value, _ = json.Marshal(c.value)
	}
	for _, verb := range verbsFor(g.seed, at.pointer) {
		// An update with another name than its URL's is refused before its kind matters.
		if verb == verbCreate || at.pointer != "/metadata/name" || takesAll {
			g.cases = append(g.cases, Case{Verb: verb, Change: c.name, Op: c.op, Path: at.pointer + c.below, Value: string(value), Field: at.field})
		}
	}
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
