package main

import (
	"strings"
	"testing"
)

func TestRatiosAreOfMediansAndFavourTheBetterSystem(t *testing.T) {
	var r results
	for _, ms := range []float64{10, 500, 20} {
		r.add("proa", []figure{{"start", ms, "ms", 10}, {"create", 300, "/s", 4}, {"alone", 0.25, "ms", 0}})
		r.add("upstream", []figure{{"start", 200, "ms", 10}, {"create", 100, "/s", 4}})
	}
	table := strings.Join(strings.Fields(r.String()), " ")
	for _, want := range []string{
		"| start | 20 ms (10–500) | 200 ms (200–200) | 10.0× | 10×: met |",
		"| create | 300 /s (300–300) | 100 /s (100–100) | 3.0× | 4×: missed |",
		"| alone | 0.25 ms (0.25–0.25) | | | |",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no row %q in:\n%s", want, &r)
		}
	}
}
