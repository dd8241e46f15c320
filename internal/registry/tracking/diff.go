package tracking

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
)

// Past these sizes the searches here would cost more than the field manager does.
const (
	maxDepth   = 32
	maxMembers = 200
)

// change is how a field differs. Its key is written as in FieldsV1: "f:name", "k:{…}" or "v:…".
type change struct {
	key string
	// set says that the field itself was added or changed, and removed that it went.
	set, removed bool
	inside       []change
}

func (c change) empty() bool { return !c.set && !c.removed && len(c.inside) == 0 }

// member is a field of an object or an item of a list, with its JSON.
type member struct{ key, text string }

// differ compares JSON as the structured-merge-diff library compares values. No text is no value.
type differ struct {
	schema   *schema.Schema
	declined bool
}

func (d *differ) compare(old, cur string, ref schema.TypeRef, ignored paths, depth int) (c change) {
	atom, known := d.schema.Resolve(ref)
	shape := max(shapeOf(old), shapeOf(cur))
	mixed := shapeOf(old) != shapeOf(cur) && min(shapeOf(old), shapeOf(cur)) != nothing
	if !known || mixed || depth > maxDepth || !shape.fits(atom) {
		d.declined = true
		return c
	}
	c.set, c.removed = old == "", cur == ""
	switch {
	case hollow(old) && hollow(cur), shape == scalar,
		shape == object && atom.Map.ElementRelationship == schema.Atomic,
		shape == list && atom.List.ElementRelationship == schema.Atomic:
		c.set = c.set || !c.removed && !sameValue(old, cur)
	case (old == "null" || cur == "null") && atom.Scalar != nil:
		d.declined = true
	case shape == object:
		c.inside = d.pair(d.fields(old), d.fields(cur), func(name, old, cur string) change {
			below, named := ignored[name]
			if named && len(below) == 0 {
				return change{}
			}
			field, declared := atom.FindField(name)
			if !declared {
				field.Type = atom.Map.ElementType
			}
			c := d.compare(old, cur, field.Type, below, depth+1)
			c.key, c.set = "f:"+name, c.set && (depth > 0 || name != "metadata")
			return c
		})
	default:
		c.inside = d.pair(d.items(old, atom.List), d.items(cur, atom.List), func(key, old, cur string) change {
			c := d.compare(old, cur, atom.List.ElementType, nil, depth+1)
			c.key = key
			return c
		})
	}
	return c
}

// pair compares the members that differ, matched by key.
func (d *differ) pair(old, cur []member, compare func(key, old, cur string) change) (changes []change) {
	note := func(key, old, cur string) {
		if old == cur || d.declined {
			return
		}
		if c := compare(key, old, cur); !c.empty() {
			changes = append(changes, c)
		}
	}
	for _, m := range cur {
		var was string
		if i := indexOf(old, m.key); i >= 0 {
			was = old[i].text
			old = slices.Delete(old, i, i+1)
		}
		note(m.key, was, m.text)
	}
	for _, m := range old {
		note(m.key, m.text, "")
	}
	return changes
}

func indexOf(members []member, key string) int {
	return slices.IndexFunc(members, func(m member) bool { return m.key == key })
}

func (d *differ) fields(text string) (members []member) {
	each(text, func(name, value gjson.Result) {
		members = d.add(members, member{name.Str, value.Raw}, plain(name.Raw))
	})
	return members
}

func (d *differ) items(text string, list *schema.List) (members []member) {
	each(text, func(_, item gjson.Result) {
		key, ok := keyOf(item, list)
		members = d.add(members, member{key, item.Raw}, ok)
	})
	return members
}

func (d *differ) add(members []member, m member, plain bool) []member {
	if d.declined || !plain || len(members) == maxMembers || indexOf(members, m.key) >= 0 {
		d.declined = true
		return nil
	}
	if members == nil {
		members = make([]member, 0, 8)
	}
	return append(members, m)
}

// keyOf returns what names an item of a list that is a set or a map.
func keyOf(item gjson.Result, list *schema.List) (string, bool) {
	if list.ElementRelationship != schema.Associative {
		return "", false
	}
	if len(list.Keys) == 0 {
		return "v:" + item.Raw, plain(item.Raw)
	}
	var parts []member
	ok := item.IsObject()
	each(item.Raw, func(name, value gjson.Result) {
		if slices.Contains(list.Keys, name.Str) {
			parts, ok = append(parts, member{name.Str, name.Raw + ":" + value.Raw}), ok && plain(name.Raw) && plain(value.Raw)
		}
	})
	slices.SortFunc(parts, func(a, b member) int { return strings.Compare(a.key, b.key) })
	key, separator := "k:", "{"
	for _, part := range parts {
		key, separator = key+separator+part.text, ","
	}
	return key + "}", ok && len(parts) == len(list.Keys)
}

func each(text string, visit func(name, value gjson.Result)) {
	if !hollow(text) {
		gjson.Parse(text).ForEach(func(name, value gjson.Result) bool {
			visit(name, value)
			return true
		})
	}
}

// plain reports whether JSON is a small natural number, or a string that no encoder would escape.
func plain(text string) bool {
	if text[0] != '"' {
		return len(text) < 16 && strings.Trim(text, "0123456789") == ""
	}
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}

// sameValue compares two texts that differ. Embedded JSON can spell one value in many ways.
func sameValue(a, b string) bool {
	if plain(a) && plain(b) {
		return false
	}
	var x, y any
	return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil && reflect.DeepEqual(x, y)
}

func hollow(text string) bool { return text == "" || text == "null" || text == "{}" || text == "[]" }

type shape int

const (
	nothing shape = iota
	scalar
	list
	object
)

func shapeOf(text string) shape {
	switch {
	case text == "", text == "null":
		return nothing
	case text[0] == '{':
		return object
	case text[0] == '[':
		return list
	}
	return scalar
}

func (s shape) fits(atom schema.Atom) bool {
	return [...]bool{nothing: atom != schema.Atom{}, scalar: atom.Scalar != nil, list: atom.List != nil, object: atom.Map != nil}[s]
}
