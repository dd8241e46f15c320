package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/proa-run/proa/test/upstream"
)

// figure is one number from one run.
type figure struct {
	name  string
	value float64
	// unit is "/s" for a rate, or share. Of those more is better, and of anything else less.
	unit string
	// target is how many times better than upstream proa means to be, or 0.
	target float64
}

// share is the unit of a part of what is possible.
const share = "%"

func milliseconds(name string, d time.Duration, target float64) figure {
	return figure{name: name, value: d.Seconds() * 1000, unit: "ms", target: target}
}

// results holds the figures of all runs, in the order of their first appearance.
type results []*row

type row struct {
	figure
	values map[string][]float64 // by system
}

func (r *results) add(system string, figures []figure) {
	for _, f := range figures {
		i := slices.IndexFunc(*r, func(known *row) bool { return known.name == f.name })
		if i < 0 {
			i, *r = len(*r), append(*r, &row{figure: f, values: map[string][]float64{}})
		}
		(*r)[i].values[system] = append((*r)[i].values[system], f.value)
	}
}

// String returns a Markdown table.
func (r *results) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { _, _ = fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	line("Load", "proa", "upstream", "Ratio", "Target")
	line("---", "---", "---", "---", "---")
	for _, row := range *r {
		ratio, verdict := row.judge()
		line(row.name, row.spread(proaSystem.name), row.spread(upstreamSystem.name), ratio, verdict)
	}
	_ = w.Flush()
	return out.String()
}

// ratio returns how many times better proa's median is, if upstream was measured.
func (r *row) ratio() (better float64, compared bool) {
	if len(r.values[upstreamSystem.name]) == 0 {
		return 0, false
	}
	if better = median(r.values[upstreamSystem.name]) / median(r.values[proaSystem.name]); r.unit == "/s" || r.unit == share {
		better = 1 / better
	}
	return better, true
}

// judge words that, and whether it meets the target.
func (r *row) judge() (ratio, verdict string) {
	better, compared := r.ratio()
	if !compared {
		return "", ""
	}
	switch {
	case r.target == 0:
	case better >= r.target:
		verdict = fmt.Sprintf("%g×: met", r.target)
	default:
		verdict = fmt.Sprintf("%g×: missed", r.target)
	}
	return fmt.Sprintf("%.1f×", better), verdict
}

func (r *row) spread(system string) string {
	values := r.values[system]
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s (%s–%s)", round(median(values)), r.unit, round(slices.Min(values)), round(slices.Max(values)))
}

func round(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.3g", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// machine words what the figures were measured on.
func machine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	return fmt.Sprintf("%d cores (%s), %s, upstream %s.", runtime.NumCPU(), model, runtime.Version(), upstream.Version)
}
