package clustertest

import (
	"flag"
	"testing"

	"github.com/proa-run/proa/internal/isolate"
)

// together is how many parallel tests run at once, unless -parallel says otherwise.
const together = "12"

// Main is the TestMain of a package whose tests each start a cluster and then mostly wait, so that
// more of them can run at once than there are cores. As root, they get a network of their own.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", together); err != nil {
		panic(err)
	}
	isolate.Main(m)
}
