package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/proa-run/proa/internal/scheduling/rules"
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

// page collects lines. What it is given stays text: no control character reaches the terminal.
type page struct {
	strings.Builder
	all bool
}

func (p *page) line(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = strings.Map(func(r rune) rune {
				if unicode.IsPrint(r) {
					return r
				}
				return ' '
			}, text)
		}
	}
	fmt.Fprintf(p, format+"\n", args...)
}

// limit returns the items to show.
func limit[T any](p *page, items []T, most int) (shown, hidden []T) {
	if p.all || len(items) <= most {
		return items, nil
	}
	return items[:most], items[most:]
}

func (p *page) gaps(gaps []string) {
	if len(gaps) > 0 {
		p.line("\nNot modelled: %s.", strings.Join(gaps, "; "))
	}
}

// Text words the answer for one screen or, with all, node by node.
func (w *Why) Text(all bool) string {
	p := &page{all: all}
	p.line("Pod %s %s.", w.Pod, w.Verdict)
	p.scores(w)
	p.groups(w.Groups, w.Nodes)
	if w.Preemption != "" {
		p.line("\nPreemption %s.", w.Preemption)
		if len(w.Remedies) == 0 {
			p.line("No change of the pod or of one node was found that lets it fit.")
		} else {
			p.line("\nEach of these was tried, and lets it fit:")
		}
	}
	for _, r := range w.Remedies {
		p.line("  - %s (then on %s)", strings.Join(r.Changes, ", and "), r.Node)
	}
	if said := []rune(w.ClusterSays); len(said) > shownWords && !all {
		p.line("\nThe cluster says: %s…", string(said[:shownWords]))
	} else if len(said) > 0 {
		p.line("\nThe cluster says: %s", w.ClusterSays)
	} else if w.Disagreement != "" {
		p.line("")
	}
	if w.Disagreement != "" {
		p.line("%s", w.Disagreement)
	}
	p.gaps(w.NotModelled)
	return p.String()
}

func (p *page) groups(groups []Group, total int) {
	each := 1
	if total <= fewNodes {
		each = fewNodes
	}
	shown, hidden := limit(p, groups, max(shownGroups, each))
	if len(shown) > 0 {
		p.line("")
	}
	for _, group := range shown {
		var names []string
		for _, f := range group.Nodes {
			names = append(names, f.Node)
		}
		p.line("%s: %s", rules.Plural(len(names), "node"), some(names))
		nodes, _ := limit(p, group.Nodes, each)
		for _, f := range nodes {
			reasons, more := limit(p, f.Reasons, shownReasons)
			for _, reason := range reasons {
				p.line("  %s: %s", f.Node, reason)
			}
			if len(more) > 0 {
				p.line("  %s: and %s", f.Node, rules.Plural(len(more), "more reason"))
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
		p.line("%s in %s (see --all): %s", rules.Plural(nodes, "more node"), rules.Plural(len(hidden), "group"), some(causes))
	}
}

func (p *page) scores(w *Why) {
	if len(w.Scores) == 0 {
		return
	}
	p.line("")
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
	p := &page{all: all}
	if len(o.Added) > 0 {
		p.line("Adds %s: %s.", rules.Plural(len(o.Added), "node"), some(o.Added))
	}
	if len(o.Drained) > 0 {
		p.line("Drains %s: %s.", rules.Plural(len(o.Drained), "node"), some(o.Drained))
	}
	p.fates("Placed", o.Placed)
	p.fates("Preempted", o.Preempted)
	p.fates("Gone for good, having no controller", o.Lost)
	p.fates("Cannot be evicted", o.Blocked)
	p.fates("Does not fit", o.Unplaced)
	p.fates("Pending before, and still", o.StillPending)
	p.gaps(o.NotModelled)
	if o.Fits {
		p.line("\nEverything fits.")
	}
	return strings.TrimLeft(p.String(), "\n")
}

func (p *page) fates(title string, fates []Fate) {
	if len(fates) == 0 {
		return
	}
	p.line("\n%s: %s", title, rules.Plural(len(fates), "pod"))
	var rows [][]Fate
	index := map[[2]string]int{}
	for _, f := range fates {
		key := [2]string{f.Workload, f.Reason}
		i, known := index[key]
		if !known || p.all {
			i, rows = len(rows), append(rows, nil)
		}
		index[key], rows[i] = i, append(rows[i], f)
	}
	shown, hidden := limit(p, rows, shownRows)
	for _, row := range shown {
		name := row[0].Workload
		if p.all {
			name = row[0].Pod
		} else if len(row) > 1 {
			name += fmt.Sprintf(" ×%d", len(row))
		}
		p.line("  %s%s%s", name, tally(" from ", row, func(f Fate) string { return f.From }), tally(" on ", row, func(f Fate) string { return f.Node }))
		if row[0].Reason != "" {
			p.line("    %s", row[0].Reason)
		}
		if row[0].Closest != "" {
			p.line("    closest is %s", row[0].Closest)
		}
	}
	if len(hidden) > 0 {
		p.line("  and %d more (see --all)", len(hidden))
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
	return word + some(names)
}
