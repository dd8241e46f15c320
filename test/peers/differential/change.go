package differential

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// change is one thing to do to a value, as the parts of a JSON patch operation.
type change struct {
	name  string
	op    string
	below string // appended to the value's path
	value any
}

func to(name string, value any) change { return change{name: name, op: "replace", value: value} }

const (
	quantity    = "api.resource.Quantity"
	intOrString = "util.intstr.IntOrString"
	someTime    = "2023-06-01T00:00:00Z"
	someMicros  = "2023-06-01T00:00:00.000000Z"
)

// changesTo lists what to try in place of a value. definition names its type, if that has a name.
func changesTo(value any, definition string, sh *shape) []change {
	switch definition {
	case quantity:
		return []change{to("negative", "-1"), to("zero", "0"), to("fraction", "1500u"), to("huge", "1Pi"), to("malformed", "much")}
	case intOrString:
		return []change{to("negative", -1), to("zero", 0), to("huge", 70000), to("empty", ""), to("name", "other"),
			to("bad characters", "Not_valid!"), to("zero percent", "0%"), to("too many percent", "150%")}
	case "meta.v1.Time":
		return []change{to("earlier", someTime)}
	case "meta.v1.MicroTime":
		return []change{to("earlier", someMicros)}
	}
	switch value := value.(type) {
	case bool:
		return []change{to("opposite", !value)}
	case int64:
		return []change{to("negative", -1), to("zero", 0), to("one more", value+1), to("huge", math.MaxInt32)}
	case string:
		return stringChanges(sh)
	case []any:
		return []change{to("empty", []any{}), {name: "duplicate", op: "add", below: "/-", value: value[0]}}
	case map[string]any:
		changes := []change{to("empty", map[string]any{})}
		if sh.Values != nil {
			first := value[slices.Min(slices.Collect(maps.Keys(value)))]
			changes = append(changes,
				change{name: "bad key", op: "add", below: "/not valid!", value: first},
				change{name: "long key", op: "add", below: "/" + strings.Repeat("k", 254), value: first},
				change{name: "another key", op: "add", below: "/another", value: first})
		}
		return changes
	}
	return nil
}

func stringChanges(sh *shape) []change {
	if sh.Format == "byte" {
		return []change{to("empty", ""), to("other", "b3RoZXI="), to("malformed", "!")}
	}
	if len(sh.Enum) == 0 {
		return []change{to("empty", ""), to("other", "other"), to("bad characters", "Not_valid! "), to("dots", "../up"),
			to("long", strings.Repeat("a", 64)), to("too long", strings.Repeat("a", 1100))}
	}
	changes := []change{to("empty", ""), to("wrong enum", "Unheard")}
	for _, member := range sh.Enum {
		changes = append(changes, to("enum "+member, member))
	}
	return changes
}

// example makes up a value for a field that no seed sets.
func (s Schema) example(sh *shape) any {
	definition, sh := s.resolve(sh)
	if value, ok := map[string]any{quantity: "1", intOrString: 1, "meta.v1.Time": someTime, "meta.v1.MicroTime": someMicros}[definition]; ok {
		return value
	}
	switch {
	case len(sh.Enum) > 0:
		return sh.Enum[0]
	case sh.Format == "byte":
		return "AQID"
	case sh.Items != nil:
		return []any{s.example(sh.Items)}
	case sh.Values != nil:
		return map[string]any{"example": s.example(sh.Values)}
	}
	return map[string]any{"string": "example", "integer": 1, "boolean": true, "object": map[string]any{}}[sh.Type]
}
