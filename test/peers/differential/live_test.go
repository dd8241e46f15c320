//go:build peers

package differential

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/upstream"
)

var (
	kindsFlag = flag.String("kinds", "", "only these `kinds` or seeds, such as Job,Pod-plain,discovery")
	casesFlag = flag.Int("cases", 10000, "how many changed objects to draw; 0 sends all")
	seedFlag  = flag.Uint64("seed", 1, "seeds the draw")
	cacheFlag = flag.String("cache", "", "keep upstream's answers in this `directory`, so that a rerun needs no upstream")
	record    = flag.Bool("record", false, "rewrite "+sampleFile)
)

// Upstream is installed before TestMain leaves the network.
func init() {
	if _, err := upstream.Program(context.Background(), "kube-apiserver"); err != nil {
		log.Fatal(err)
	}
}

func TestAgainstUpstream(t *testing.T) {
	isolate.Require(t)
	oracle := &Oracle{Dir: t.TempDir(), Cache: cmp.Or(*cacheFlag, t.TempDir())}
	defer oracle.Close()
	description, err := oracle.Describe(t.Context())
	must(t, err)
	schema := description.Schema
	random := rand.New(rand.NewPCG(*seedFlag, 0))
	seeds, cases := draw(t, schema, random)

	config, report := startProa(t), &Report{}
	sample := Sample{Description: Description{Schema: schema}, Recordings: map[string]Recording{}}
	if selected("discovery") {
		sample.Discovery = compareDiscovery(t, config, description.Discovery, report)
	}
	proa, err := Connect(t.Context(), config)
	must(t, err)
	for i, seed := range seeds {
		answers, err := oracle.Ask(t.Context(), schema, seed, cases[i])
		must(t, err)
		for j, c := range cases[i] {
			if c.Op == "" && !answers[j].accepted() {
				t.Errorf("the seed %s is not valid: upstream answers %s with %d %s", seed.ID(), c, answers[j].Code, answers[j].Messages[""])
			}
		}
		agreed := compareSeed(t, proa, schema, seed, Recording{Cases: cases[i], Answers: answers}, report)
		sample.Recordings[seed.ID()] = thin(agreed, random)
	}

	if report.Cases == 0 {
		t.Fatalf("-kinds %s names no kind that has a seed", *kindsFlag)
	}
	fmt.Print(report.Differences())
	if *kindsFlag == "" {
		fmt.Print(report.Unreached(schema, seeds))
	}
	fmt.Printf("%d of %d cases agree with upstream %s: %.2f%%\n", report.Agreed, report.Cases, upstream.Version, report.Agreement())
	if report.Agreement() < 99 {
		t.Error("fewer than 99% agree")
	}
	if *record {
		must(t, writeCompressed(sampleFile, sample))
	}
}

func selected(names ...string) bool {
	return *kindsFlag == "" || slices.ContainsFunc(strings.Split(*kindsFlag, ","), func(name string) bool { return slices.Contains(names, name) })
}

// draw returns the selected seeds with their cases: the unchanged ones, and -cases of the others.
func draw(t *testing.T, schema Schema, random *rand.Rand) (seeds []*Seed, cases [][]Case) {
	all, err := Seeds()
	must(t, err)
	allCases, err := schema.Cases(all)
	must(t, err)
	left := 0
	for i, seed := range all {
		if selected(seed.GetKind(), seed.ID()) {
			seeds, cases = append(seeds, seed), append(cases, allCases[i])
			left += len(allCases[i]) - slices.IndexFunc(allCases[i], func(c Case) bool { return c.Op != "" })
		}
	}
	wanted := cmp.Or(*casesFlag, left)
	for i := range cases {
		var drawn []Case
		for _, c := range cases[i] {
			if c.Op == "" {
				drawn = append(drawn, c)
				continue
			}
			if random.IntN(left) < wanted {
				drawn = append(drawn, c)
				wanted--
			}
			left--
		}
		cases[i] = drawn
	}
	return seeds, cases
}

// thin keeps the unchanged cases and a quarter of the others, without what is only shown.
func thin(full Recording, random *rand.Rand) Recording {
	kept := Recording{Digest: full.Digest}
	for i, c := range full.Cases {
		if c.Op == "" || random.IntN(4) == 0 {
			answer := full.Answers[i]
			c.Field, answer.Messages = "", nil
			kept.Cases, kept.Answers = append(kept.Cases, c), append(kept.Answers, answer)
		}
	}
	return kept
}
