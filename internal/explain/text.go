package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/proa-run/proa/internal/scheduling/rules"
	"github.com/proa-run/proa/internal/screen"
)

// What fits on one screen.
const (
	shownGroups  = 4
	shownReasons = 4
	shownRows    = 12
	shownWords   = 300
	// A cluster of few nodes has each of them shown.
	fewNodes = 6
)

type page struct{ *screen.Page }

func (p page) gaps(gaps []string) {
	if len(gaps) > 0 {
		p.Line("\nNot modelled: %s.", strings.Join(gaps, "; "))
	}
}

// Print words the answer for one screen, or node by node.
func (w *Why) Print(to *screen.Page) {
	p := page{to}
	p.Line("Pod %s %s.", w.Pod, w.Verdict)
	p.scores(w)
	p.groups(w.Groups, w.Nodes)
	if w.Preemption != "" {
		p.Line("\nPreemption %s.", w.Preemption)
		if len(w.Remedies) == 0 {
			p.Line("No change of the pod or of one node was found that lets it fit.")
		} else {
			p.Line("\nEach of these was tried, and lets it fit:")
		}
	}
	for _, r := range w.Remedies {
		p.Line("  - %s (then on %s)", strings.Join(r.Changes, ", and "), r.Node)
	}
	if said := []rune(w.ClusterSays); len(said) > shownWords && !p.All {
		p.Line("\nThe cluster says: %s…", string(said[:shownWords]))
	} else if len(said) > 0 {
		p.Line("\nThe cluster says: %s", w.ClusterSays)
	} else if w.Disagreement != "" {
		p.Line("")
	}
	if w.Disagreement != "" {
		p.Line("%s", w.Disagreement)
	}
	p.gaps(w.NotModelled)
}

func (p page) groups(groups []Group, total int) {
	each := 1
	if total <= fewNodes {
		each = fewNodes
	}
	shown, hidden := screen.Limit(p.Page, groups, max(shownGroups, each))
	if len(shown) > 0 {
		p.Line("")
	}
	for _, group := range shown {
		var names []string
		for _, f := range group.Nodes {
			names = append(names, f.Node)
		}
		p.Line("%s: %s", rules.Plural(len(names), "node"), screen.Some(names))
		nodes, _ := screen.Limit(p.Page, group.Nodes, each)
		for _, f := range nodes {
			reasons, more := screen.Limit(p.Page, f.Reasons, shownReasons)
			for _, reason := range reasons {
				p.Line("  %s: %s", f.Node, reason)
			}
			if len(more) > 0 {
				p.Line("  %s: and %s", f.Node, rules.Plural(len(more), "more reason"))
			}
		}
	}
	nodes, counts := 0, map[string]int{}
	for _, group := range hidden {
		nodes += len(group.Nodes)
		for _, cause := range group.Causes {
			counts[cause] += len(group.Nodes)
		}
	}
	if nodes > 0 {
		causes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
		for i, cause := range causes {
			causes[i] = fmt.Sprintf("%d %s", counts[cause], cause)
		}
		p.Line("%s in %s (see --all): %s", rules.Plural(nodes, "more node"), rules.Plural(len(hidden), "group"), screen.Some(causes))
	}
}

func (p page) scores(w *Why) {
	if len(w.Scores) == 0 {
		return
	}
	p.Line("")
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	row := func(title string, cell func(NodeScore) any) {
		for _, score := range w.Scores {
			title += fmt.Sprint("\t", cell(score))
		}
		_, _ = fmt.Fprintln(table, title)
	}
	row("Scores now (weight)", func(s NodeScore) any {
		if s.Node == w.Node {
			return "*" + s.Node
		}
		return s.Node
	})
	for i, part := range w.Scores[0].Plugins {
		row(fmt.Sprintf("%s (%d)", part.Plugin, part.Weight), func(s NodeScore) any { return s.Plugins[i].Score })
	}
	row("Total", func(s NodeScore) any { return s.Total })
	_ = table.Flush()
}

// Text words the outcome by workload or, with all, pod by pod.
func (o *Outcome) Text(all bool) string {
	p := page{&screen.Page{All: all}}
	if len(o.Added) > 0 {
		p.Line("Adds %s: %s.", rules.Plural(len(o.Added), "node"), screen.Some(o.Added))
	}
	if len(o.Drained) > 0 {
		p.Line("Drains %s: %s.", rules.Plural(len(o.Drained), "node"), screen.Some(o.Drained))
	}
	p.fates("Placed", o.Placed)
	p.fates("Preempted", o.Preempted)
	p.fates("Gone for good, having no controller", o.Lost)
	p.fates("Cannot be evicted", o.Blocked)
	p.fates("Does not fit", o.Unplaced)
	p.fates("Pending before, and still", o.StillPending)
	p.gaps(o.NotModelled)
	if o.Fits {
		p.Line("\nEverything fits.")
	}
	return strings.TrimLeft(p.String(), "\n")
}

func (p page) fates(title string, fates []Fate) {
	if len(fates) == 0 {
		return
	}
	p.Line("\n%s: %s", title, rules.Plural(len(fates), "pod"))
	var rows [][]Fate
	index := map[[2]string]int{}
	for _, f := range fates {
		key := [2]string{f.Workload, f.Reason}
		i, known := index[key]
		if !known || p.All {
			i, rows = len(rows), append(rows, nil)
		}
		index[key], rows[i] = i, append(rows[i], f)
	}
	shown, hidden := screen.Limit(p.Page, rows, shownRows)
	for _, row := range shown {
		name := row[0].Workload
		if p.All {
			name = row[0].Pod
		} else if len(row) > 1 {
			name += fmt.Sprintf(" ×%d", len(row))
		}
		p.Line("  %s%s%s", name, tally(" from ", row, func(f Fate) string { return f.From }), tally(" on ", row, func(f Fate) string { return f.Node }))
		if row[0].Reason != "" {
			p.Line("    %s", row[0].Reason)
		}
		if row[0].Closest != "" {
			p.Line("    closest is %s", row[0].Closest)
		}
	}
	if len(hidden) > 0 {
		p.Line("  and %d more (see --all)", len(hidden))
	}
}

// tally words the nodes of some pods, each with its count.
func tally(word string, fates []Fate, node func(Fate) string) string {
	counts := map[string]int{}
	for _, f := range fates {
		counts[node(f)]++
	}
	if delete(counts, ""); len(counts) == 0 {
		return ""
	}
	names := slices.Sorted(maps.Keys(counts))
	for i, name := range names {
		if counts[name] > 1 && len(counts) > 1 {
			names[i] += fmt.Sprintf(" ×%d", counts[name])
		}
	}
	return word + screen.Some(names)
}
