package evolve

import (
	"cmp"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

// namedObjects is how many stored objects a finding names, unless all are asked for.
const namedObjects = 5

// Text words a report.
func (r *Report) Text(all bool) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	if len(r.Pairs) == 0 {
		line("%s has one version, so nothing is converted.", r.Definition)
	}
	for _, p := range r.Pairs {
		verdict := "ok"
		if p.Failed > 0 {
			verdict = fmt.Sprint(p.Failed, " FAIL")
		}
		line("%s → %s → %[1]s: %[3]d generated and %d stored objects, %s", p.From, p.To, p.Generated, p.Stored, verdict)
	}
	for _, f := range r.Findings {
		// Quoting keeps what a webhook or an object says from steering the terminal.
		line("\n%s → %s, %s: %s", f.From, f.To, f.Property, strings.Trim(strings.ReplaceAll(fmt.Sprintf("%q", cmp.Or(f.Field, "the object")+": "+f.Detail), `\"`, `'`), `"`))
		if names := f.Stored; len(names) > namedObjects && !all {
			line("Stored objects that fail so: %s and %d more", strings.Join(names[:namedObjects], ", "), len(names)-namedObjects)
		} else if len(names) > 0 {
			line("Stored objects that fail so: %s", strings.Join(names, ", "))
		}
		smallest, _ := yaml.Marshal(f.Smallest)
		line("The smallest object that fails:\n  %s", strings.ReplaceAll(strings.TrimSpace(string(smallest)), "\n", "\n  "))
	}
	if r.Slowest > 0 {
		line("\nThe webhook takes %.1f ms for one object, and %.1f ms at most.", r.Median, r.Slowest)
	}
	for _, warning := range r.Warnings {
		line("Warning: %q", warning)
	}
	return text.String()
}
