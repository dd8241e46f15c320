//go:build linux

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/test/faults/sabotage"
)

var saboteur = sync.OnceValue(func() string {
	must(0, sabotage.Build(programs+"/saboteur"))
	return programs + "/saboteur"
})

// The checker of a power cut is broken on purpose in test/peers/power.
func TestEachCheckerFailsWhenItsPromiseIsBroken(t *testing.T) {
	if !*broken {
		t.Skip("this builds proa a second time: `make test-faults` runs it")
	}
	careless := filepath.Join(t.TempDir(), "scheduler.yaml")
	nettest.Must(t, os.WriteFile(careless, []byte(`{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration,
  profiles: [{schedulerName: default-scheduler, plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}}]}`), 0o600))
	flags := map[string][]string{"not overcommitted": {"--scheduler-config", careless}, "converges": {"--disable", "replicaset"}}
	partition := fault{name: "partition", do: func(c *cluster) {
		s, _ := c.find("anyone")
		c.during(3000, 3500, c.isolate(s)...)
	}}
	for promise := range checkers {
		t.Run(promise, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, *seed, saboteur)
			c.env, c.flags = []string{"SABOTAGE=" + promise}, append(c.flags, flags[promise]...)
			verdict := c.grow(3).round(slices.Repeat([]fault{partition}, 4), 20*time.Second)[promise]
			if t.Log(verdict); verdict == nil || errors.Is(verdict, errVacuous) {
				t.Error("the checker has found nothing")
			}
		})
	}
}
