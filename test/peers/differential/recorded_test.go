package differential

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
)

const sampleFile = "testdata/upstream.json.gz"

func TestMain(m *testing.M) { isolate.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startProa(t *testing.T) *rest.Config {
	return clustertest.Start(t, cluster.Config{
		ServiceCIDR: netip.MustParsePrefix("10.96.0.0/16"),
		Disable:     []string{"controllers", "scheduler", "nodes"},
	}).RESTConfig()
}

// compareDiscovery adds a case for each resource that upstream lists, and returns those that agree.
func compareDiscovery(t *testing.T, proa *rest.Config, want map[string]Answer, report *Report) map[string]Answer {
	got, err := Discover(proa)
	must(t, err)
	agreed := map[string]Answer{}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		answer, listed := got[name]
		if !listed {
			answer = Answer{Code: http.StatusNotFound}
		}
		difference := Compare(want[name], answer)
		report.Add("discovery of "+name[strings.Index(name, " ")+1:], name, Case{Verb: "discover"}, difference)
		if difference == nil {
			agreed[name] = want[name]
		}
	}
	return agreed
}

// compareSeed adds the cases that upstream answered, and returns those that agree.
func compareSeed(t *testing.T, proa *Server, schema Schema, seed *Seed, want Recording, report *Report) Recording {
	got, err := proa.Ask(t.Context(), schema, seed, want.Cases)
	must(t, err)
	agreed := Recording{Digest: seed.digest()}
	for i, c := range want.Cases {
		if want.Answers[i].Code == 0 {
			continue
		}
		difference := Compare(want.Answers[i], got[i])
		report.Add(seed.GetKind(), seed.ID(), c, difference)
		if difference == nil {
			agreed.Cases, agreed.Answers = append(agreed.Cases, c), append(agreed.Answers, want.Answers[i])
		}
	}
	return agreed
}

// The sample holds only cases on which the servers agreed when it was recorded, so this test guards
// parity, and does not measure it.
func TestRecordedAnswers(t *testing.T) {
	var sample Sample
	must(t, readCompressed(sampleFile, &sample))
	seeds, err := Seeds()
	must(t, err)
	config, report := startProa(t), &Report{}
	compareDiscovery(t, config, sample.Discovery, report)
	proa, err := Connect(t.Context(), config)
	must(t, err)
	for _, seed := range seeds {
		t.Run(seed.ID(), func(t *testing.T) {
			if seed.Dials() {
				isolate.Require(t)
			}
			want := sample.Recordings[seed.ID()]
			if want.Digest != seed.digest() {
				t.Fatal("the seed has changed: run `go test -tags peers ./test/peers/differential -run Upstream -record`")
			}
			compareSeed(t, proa, sample.Schema, seed, want, report)
		})
	}
	if report.Agreed < report.Cases {
		t.Errorf("%d of %d answers are no longer upstream's:\n%s", report.Cases-report.Agreed, report.Cases, report.Differences())
	}
}
