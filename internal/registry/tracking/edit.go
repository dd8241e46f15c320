package tracking

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// In FieldsV1, an owned field with nothing owned inside it is ownedLeaf. One with more has the key itself.
const (
	ownedLeaf = "{}"
	itself    = "."
)

// editor applies changes to one manager's FieldsV1, and copies the branches that they do not touch.
type editor struct {
	// takes says that the manager is the writer, and took that it has set a field.
	takes, took bool
	declined    bool
}

// root returns a manager's fields after the changes. No text is no field.
func (e *editor) root(owned string, changes change) string {
	if owned == ownedLeaf {
		owned = ""
	}
	return e.edit(owned, change{inside: changes.inside})
}

func (e *editor) edit(owned string, c change) string {
	if owned == "" && !e.takes {
		return ""
	}
	self, members := owned == ownedLeaf, make([]member, 0, 8)
	each(owned, func(key, value gjson.Result) {
		if key.Str == itself {
			self = true
			return
		}
		members = append(members, member{key.Str, value.Raw})
		e.declined = e.declined || strings.Count(key.Raw, `\`) != strings.Count(key.Str, `"`)
	})
	if e.declined = e.declined || len(members) > maxMembers; e.declined {
		return ""
	}
	if c.set || c.removed {
		self = c.set && e.takes
		e.took = e.took || self
	}
	held := len(members)
	for _, inner := range c.inside {
		if i := indexOf(members[:held], inner.key); i >= 0 {
			members[i].text = e.edit(members[i].text, inner)
		} else if text := e.edit("", inner); text != "" {
			members = append(members, member{inner.key, text})
		}
	}
	if len(members) > held {
		slices.SortFunc(members, byKey)
	}
	return write(self, slices.DeleteFunc(members, func(m member) bool { return m.text == "" }))
}

func byKey(a, b member) int {
	if strings.HasPrefix(a.key, "f:") && strings.HasPrefix(b.key, "f:") {
		return strings.Compare(a.key, b.key)
	}
	// Every key here was written by the library, or as it would.
	x, _ := fieldpath.DeserializePathElement(a.key)
	y, _ := fieldpath.DeserializePathElement(b.key)
	return x.Compare(y)
}

func write(self bool, members []member) string {
	if len(members) == 0 {
		if self {
			return ownedLeaf
		}
		return ""
	}
	var out strings.Builder
	size := 16
	for _, m := range members {
		size += len(m.key) + len(m.text) + 8
	}
	out.Grow(size)
	separator := `{"`
	if self {
		separator = `{".":{},"`
	}
	for _, m := range members {
		for _, text := range [...]string{separator, strings.ReplaceAll(m.key, `"`, `\"`), `":`, m.text} {
			out.WriteString(text)
		}
		separator = `,"`
	}
	out.WriteByte('}')
	return out.String()
}
