package differential

import "testing"

func TestCompareNamesEachSortOfDifference(t *testing.T) {
	created := func(object string) Answer { return Answer{Code: 201, Object: []byte(object)} }
	invalid := func(fields ...string) Answer { return Answer{Code: 422, Reason: "Invalid", Fields: fields} }
	for _, c := range []struct {
		upstream, proa Answer
		want           string
	}{
		{created(`{"a":1}`), created(`{"a":1}`), ""},
		{invalid("a"), Answer{Code: 422, Reason: "Invalid", Fields: []string{"a"}, Messages: map[string]string{"a": "our words"}}, ""},
		{invalid("a[3].b"), created(`{}`), "proa accepts; upstream 422 a[].b"},
		{created(`{}`), invalid("a"), "upstream accepts; proa 422 a"},
		{invalid("a"), Answer{Code: 400, Reason: "BadRequest"}, "upstream 422 Invalid, proa 400 BadRequest"},
		{invalid("a"), invalid("b"), "upstream names a, proa b"},
		{invalid("a", "b"), invalid("a"), "only upstream names b"},
		{invalid("a"), invalid("", "a"), "only proa names (no field)"},
		{created(`{"a":[{"b":1,"c":2}]}`), created(`{"a":[{"b":1}]}`), "objects differ at .a[].c"},
		{created(`{}`), Answer{}, "no answer from proa"},
	} {
		got := ""
		if d := Compare(c.upstream, c.proa); d != nil {
			got = d.Sort
		}
		if got != c.want {
			t.Errorf("Compare(%+v, %+v) = %q, want %q", c.upstream, c.proa, got, c.want)
		}
	}
}
