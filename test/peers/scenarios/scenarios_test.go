//go:build peers

// Package scenarios_test checks that the scenarios which proa passes are true of upstream.
package scenarios_test

import (
	"context"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/scenarios"
	"github.com/proa-run/proa/test/upstream"
)

// together is how many scenarios share the cluster at a time. They mostly wait.
const together = 8

// TestMain installs upstream, and then, as root, leaves the machine's network.
func TestMain(m *testing.M) {
	if _, err := upstream.Program(context.Background(), "kube-apiserver"); err != nil {
		log.Fatal(err)
	}
	isolate.Main(m)
}

func TestScenariosOnUpstream(t *testing.T) {
	all, err := scenarios.All()
	if err != nil {
		t.Fatal(err)
	}
	peer, err := upstream.Start(t.Context(), t.TempDir(), upstream.Options{ControllerManager: true})
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Stop()
	play := func(s *scenarios.Scenario) {
		t.Run(s.Name, func(t *testing.T) {
			if err := s.Run(t.Context(), scenarios.Cluster{Config: peer.RESTConfig(), Now: time.Now, Pass: time.Sleep}); err != nil {
				t.Error(err)
			}
		})
	}
	for _, s := range all {
		if s.Alone && !s.ProaOnly {
			play(s)
		}
	}
	var running sync.WaitGroup
	seats := make(chan struct{}, together)
	for _, s := range all {
		if !s.Alone && !s.ProaOnly {
			seats <- struct{}{}
			running.Go(func() {
				defer func() { <-seats }()
				play(s)
			})
		}
	}
	running.Wait()
}
