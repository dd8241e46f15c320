// Package clustertest starts a real cluster for proa's own tests, with its insides in reach.
package clustertest

import (
	"cmp"
	"log/slog"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/cluster"
)

// patience is generous, because only a test that fails uses it up.
const patience = time.Minute

// Start returns a cluster that stops with the test. By default it has a temporary directory and a
// free port, and logs its warnings to the test. The test fails if anything changes a shared object.
func Start(t testing.TB, config cluster.Config) *cluster.Cluster {
	t.Helper()
	if config.DataDir == "" {
		config.DataDir = t.TempDir()
	}
	config.Listen = cmp.Or(config.Listen, "127.0.0.1:0")
	config.Log = cmp.Or(config.Log, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	config.OnSharedChange = func(err error) { t.Error(err) }
	c, err := cluster.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Eventually returns once cond holds, and ends the test if it never does.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain for this: %s", patience, what)
		}
		time.Sleep(pause)
	}
}
