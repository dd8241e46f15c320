package cgroup

import (
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// Check reports what the machine's control groups lack for running containers.
func Check() error {
	if cgroups.IsCgroup2UnifiedMode() {
		have, err := cgroups.GetAllSubsystems()
		if err != nil {
			return fmt.Errorf("list the cgroup controllers: %w", err)
		}
		for _, name := range []string{"cpu", "memory", "pids"} {
			if !slices.Contains(have, name) {
				return fmt.Errorf("the cgroup v2 controller %q is not available: enable it on the kernel's command line", name)
			}
		}
		return checkWritable("/sys/fs/cgroup")
	}
	for _, name := range []string{"cpu", "memory", "pids", "devices", "freezer"} {
		dir, err := cgroups.FindCgroupMountpoint("/sys/fs/cgroup", name)
		if err != nil {
			return fmt.Errorf("neither cgroup v2 nor the cgroup v1 controller %q is mounted under /sys/fs/cgroup", name)
		}
		if err := checkWritable(dir); err != nil {
			return err
		}
	}
	return nil
}

func checkWritable(dir string) error {
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("cannot make cgroups in %s: %w", dir, err)
	}
	return nil
}

// CanLimitSwap reports whether a container's configuration may hold a swap limit. On v2, libcontainer itself passes
// over a limit of zero where the kernel does not count swap.
func CanLimitSwap() bool {
	if cgroups.IsCgroup2UnifiedMode() {
		return true
	}
	_, err := os.Stat("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes")
	return err == nil
}
