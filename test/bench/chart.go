package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// chart returns an SVG with a bar for each ratio that has a target, on a scale of logarithms.
func (r *results) chart() string {
	const left, width, step, most = 430.0, 330.0, 24, 64.0
	x := func(ratio float64) float64 { return left + width*math.Log(min(max(ratio, 1), most))/math.Log(most) }
	var marks strings.Builder
	y := 30
	for _, row := range *r {
		better, compared := row.ratio()
		if !compared || row.target == 0 {
			continue
		}
		fill := map[bool]string{true: "#2b7bba", false: "#d9822b"}[better >= row.target]
		fmt.Fprintf(&marks, `<text x="%g" y="%d" text-anchor="end">%s</text><rect x="%g" y="%d" width="%.1f" height="16" fill="%s"/>`+
			`<path d="M%.1f %dv20" stroke="#222" stroke-width="2"/><text x="%.1f" y="%[2]d">%.1[11]f×</text>`+"\n",
			left-8, y+13, html.EscapeString(row.name), left, y, x(better)-left, fill, x(row.target), y-2, x(max(better, row.target))+6, better)
		y += step
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="-30 0 870 %d" font-family="sans-serif" font-size="13" fill="#222">
<rect x="-30" width="100%%" height="100%%" fill="#fff"/><text x="%g" y="18">Times better than upstream, log scale; the line is the target</text>
%s</svg>
`, y+6, left, &marks)
}
