package differential

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Report counts agreements, and gathers differences by their sort.
type Report struct {
	Cases, Agreed int
	groups        map[[2]string]*group // by kind and sort
	reached       map[string]bool
}

type group struct {
	kind, sort, example string
	count               int
}

// Add records the outcome of one case; d is nil if the servers agreed.
func (r *Report) Add(kind, seed string, c Case, d *Difference) {
	if r.groups == nil {
		r.groups, r.reached = map[[2]string]*group{}, map[string]bool{}
	}
	r.Cases++
	r.reached[c.Field] = true
	if d == nil {
		r.Agreed++
		return
	}
	key := [2]string{kind, d.Sort}
	if r.groups[key] == nil {
		r.groups[key] = &group{kind: kind, sort: d.Sort, example: strings.TrimSpace(fmt.Sprintf("%s, %s\n%s", seed, c, d.Detail))}
	}
	r.groups[key].count++
}

// Agreement is the share of cases that agreed, in percent.
func (r *Report) Agreement() float64 { return 100 * float64(r.Agreed) / float64(r.Cases) }

// Differences words each sort of difference with one example, by kind, the commonest first.
func (r *Report) Differences() string {
	var out strings.Builder
	for _, g := range slices.SortedFunc(maps.Values(r.groups), func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(b.count, a.count), cmp.Compare(a.sort, b.sort))
	}) {
		fmt.Fprintf(&out, "%s ×%d: %s\n    %s\n", g.kind, g.count, g.sort, strings.ReplaceAll(g.example, "\n", "\n    "))
	}
	return out.String()
}

// Unreached words the fields of the seeds' kinds that no case changed.
func (r *Report) Unreached(schema Schema, seeds []*Seed) string {
	all := map[string]bool{}
	for _, seed := range seeds {
		schema.collectFields(schema.of(seed.GroupVersionKind()), all)
	}
	byType, count := map[string][]string{}, 0
	for _, field := range slices.Sorted(maps.Keys(all)) {
		if !r.reached[field] {
			dot := strings.LastIndex(field, ".")
			byType[field[:dot]] = append(byType[field[:dot]], field[dot+1:])
			count++
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%d of %d fields were never reached\n", count, len(all))
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		fmt.Fprintf(&out, "    %s: %s\n", name, strings.Join(byType[name], " "))
	}
	return out.String()
}
