// Package version says which Kubernetes this program is.
package version

import (
	"runtime"
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
)

// Kubernetes is the API version that proa serves. Its name follows a plus sign, because after a
// hyphen it would mark a pre-release, which fails charts' kubeVersion checks.
const Kubernetes = "v1.37.2+proa"

// Release is that of proa itself. `make dist` sets it, and other builds have none.
var Release string

// Info returns what /version answers.
func Info() version.Info {
	info := version.Info{
		Major: "1", Minor: "37", GitVersion: Kubernetes,
		GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			switch setting.Key {
			case "vcs.revision":
				info.GitCommit = setting.Value
			case "vcs.time":
				info.BuildDate = setting.Value
			}
		}
	}
	return info
}
