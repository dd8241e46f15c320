package cli

import (
	"sync/atomic"
	_ "unsafe" // For go:linkname.

	_ "k8s.io/component-base/version" // It holds the variables below.

	"github.com/proa-run/proa/internal/version"
)

// kubectl expects its version from linker flags, which `go install` does not pass, and without one
// `kubectl version` fails. The library's own setter accepts only the version that it already has.
var (
	//go:linkname kubectlMajor k8s.io/component-base/version.gitMajor
	kubectlMajor string
	//go:linkname kubectlMinor k8s.io/component-base/version.gitMinor
	kubectlMinor string
	//go:linkname kubectlVersion k8s.io/component-base/version.dynamicGitVersion
	kubectlVersion atomic.Value
)

func setKubectlVersion() {
	info := version.Info()
	kubectlMajor, kubectlMinor = info.Major, info.Minor
	kubectlVersion.Store(info.GitVersion)
}
