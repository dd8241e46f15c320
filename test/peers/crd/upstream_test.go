//go:build peers

package crd

import (
	"context"
	"testing"

	"github.com/proa-run/proa/test/ask"
	"github.com/proa-run/proa/test/upstream"
)

// This runs before TestMain leaves the network.
func init() {
	must(upstream.Program(context.Background(), "kube-apiserver"))
	migrated = 10_000
	systems["upstream"] = func(t *testing.T) server {
		c := must(upstream.Start(t.Context(), t.TempDir(), upstream.Options{}))
		t.Cleanup(c.Stop)
		return server{Client: ask.New(t, c.RESTConfig()), kubeconfig: c.Kubeconfig}
	}
}
