package scenarios_test

import (
	"testing"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/test/scenarios"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func TestScenarios(t *testing.T) {
	all, err := scenarios.All()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range all {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			clock := &loop.MovableClock{}
			c := clustertest.Start(t, cluster.Config{Clock: clock, Disable: append([]string{"scheduler", "nodes"}, s.Without...)})
			if err := s.Run(t.Context(), scenarios.Cluster{Config: c.RESTConfig(), Now: clock.Now, Pass: clock.Advance}); err != nil {
				t.Error(err)
			}
		})
	}
}
