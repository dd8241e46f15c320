// Package isolate moves a test or a demo into network and mount namespaces of its own, with
// loopback and no route out, so that what it does to links, rules and mounts ends with it.
package isolate

import (
	"fmt"
	"os"
	"testing"
)

// marker tells the second run of a program that it is inside.
const marker = "PROA_ISOLATED"

// Inside reports whether this process runs in namespaces that [Enter] made.
func Inside() bool { return os.Getenv(marker) != "" }

// Main is a TestMain. As root it runs the tests isolated; otherwise it runs them as they are, and
// those that call [Require] skip.
func Main(m *testing.M) {
	if os.Geteuid() == 0 {
		if err := Enter(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(m.Run())
}

// Require skips a test that is not isolated. In CI, where nothing may be skipped, it fails.
func Require(t testing.TB) {
	t.Helper()
	const need = "this test needs root, to run in a network namespace of its own"
	switch {
	case Inside():
	case os.Getenv("CI") != "":
		t.Fatal(need)
	default:
		t.Skip(need)
	}
}
