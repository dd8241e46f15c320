package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/screen"
)

// gap is a reason why some things could not be read.
type gap struct{ verb, namespace, failure string }

// note records that something could not be read, if err says so.
func (e *exam) note(err error, verb, what, namespace string) {
	if err == nil {
		return
	}
	g := gap{verb: verb, namespace: namespace}
	if !apierrors.IsForbidden(err) {
		g.failure = screen.Cut(err.Error(), 200)
	}
	if !slices.Contains(e.unread[g], what) {
		e.unread[g] = append(e.unread[g], what)
	}
}

func (e *exam) gaps() (lines []string) {
	for g, things := range e.unread {
		// What most answers rest on comes first.
		rank := func(what string) int { return -slices.Index([]string{"services", "events", "nodes", "pods"}, what) }
		slices.SortFunc(things, func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
		what := screen.Some(things) + " across the cluster"
		if g.namespace != "" {
			what = screen.Some(things) + " in the namespace " + g.namespace
		}
		if g.failure == "" {
			lines = append(lines, fmt.Sprintf("you may not %s %s", g.verb, what))
		} else {
			lines = append(lines, fmt.Sprintf("cannot %s %s: %s", g.verb, what, g.failure))
		}
	}
	slices.Sort(lines)
	return lines
}
