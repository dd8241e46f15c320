package diagnose

import (
	"slices"
	"strings"

	"github.com/proa-run/proa/internal/scheduling/rules"
	"github.com/proa-run/proa/internal/screen"
)

// shownCauses is what fits a few screens.
const shownCauses = 10

// Print words the answer.
func (a *Answer) Print(p *screen.Page) {
	// The scheduler's full account stands in for its summary. It is left out where it would bury another cause.
	causes := slices.DeleteFunc(slices.Clone(a.Causes), func(c *Cause) bool {
		return a.Why != nil && c.Reason == "Unschedulable" && c.At.Namespace+"/"+c.At.Name == a.Pod
	})
	other := slices.ContainsFunc(causes, func(c *Cause) bool { return c.At.Kind != "Node" && c.Reason != starting })
	whole := a.Why != nil && (p.All || !other || len(causes) < len(a.Causes) || a.Object.Kind == "Pod" && a.Node == "")
	style := map[bool]screen.Style{true: screen.Green, false: screen.Bold}[a.Well]
	switch {
	case a.Object == nil:
		p.Line("%s", p.In(style, a.State+"."))
	case a.Well || len(causes) > 0 || a.Object.Kind != "Pod":
		p.Line("%s", p.In(style, a.Object.String()+" "+a.State+"."))
	}
	shown, hidden := screen.Limit(p, causes, shownCauses)
	for _, c := range shown {
		c.print(p, a.Object)
	}
	if len(hidden) > 0 {
		p.Line("\nAnd %s (see --all).", rules.Plural(len(hidden), "more cause"))
	}
	if whole {
		if p.Len() > 0 {
			p.Line("")
		}
		a.Why.Print(p)
	}
	if len(a.Unread) > 0 {
		p.Line("\n%s %s.", p.In(screen.Yellow, "Not read:"), strings.Join(a.Unread, "; "))
	}
}

func (c *Cause) print(p *screen.Page, asked *Ref) {
	p.Line("\n%s", p.In(map[bool]screen.Style{true: screen.Yellow, false: screen.Red}[c.Benign], c.At.String()+" "+c.Says+"."))
	for _, line := range c.Evidence {
		p.Line("  %s", line)
	}
	for _, line := range c.Log {
		p.Line("  %s %s", p.In(screen.Dim, "|"), line)
	}
	if others := slices.DeleteFunc(slices.Clone(c.Affects), func(r Ref) bool { return asked != nil && r == *asked }); len(others) > 0 {
		p.Line("  %s %s", p.In(screen.Dim, "Affects:"), tally(others, p.All))
	}
	for i, step := range c.Next {
		p.Line("  %s %s", p.In(screen.Bold, map[bool]string{true: "Next:", false: "Or:  "}[i == 0]), step)
	}
}

// tally names objects, and counts them where a kind has many.
func tally(refs []Ref, all bool) string {
	counts := map[string]int{}
	for _, r := range refs {
		counts[r.Kind]++
	}
	var words []string
	for _, r := range refs {
		switch n := counts[r.Kind]; {
		case all || n == 1 || n == 2 && depthOf(r) == 0:
			words = append(words, r.String())
		case n > 0:
			words, counts[r.Kind] = append(words, strings.Replace(rules.Plural(n, r.Kind), "sss", "sses", 1)), 0
		}
	}
	return strings.Join(words, ", ")
}
