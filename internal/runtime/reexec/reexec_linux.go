//go:build cgo

package reexec

import "C" // for stages_linux.c

import (
	"os"

	_ "github.com/opencontainers/cgroups/devices" // without it libcontainer refuses device rules
	"github.com/opencontainers/runc/libcontainer"
	_ "github.com/opencontainers/runc/libcontainer/nsenter" // enters the namespaces before Go starts its threads
)

func init() {
	// The variable tells libcontainer's call from a person who types "proa init".
	if len(os.Args) == 2 && os.Args[1] == "init" && os.Getenv("_LIBCONTAINER_INITPIPE") != "" {
		libcontainer.Init()
	}
}
