//go:build peers

package rules

import (
	"flag"
	"testing"

	"github.com/proa-run/proa/test/upstream"
)

var update = flag.Bool("update", false, "write upstream's answers into the transcripts")

func TestUpstreamAnswersAsRecorded(t *testing.T) {
	c, err := upstream.Start(t.Context(), t.TempDir(), upstream.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Stop()
	replay(t, c.RESTConfig(), *update)
}
