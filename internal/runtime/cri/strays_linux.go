package cri

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer/system"
	"golang.org/x/sys/unix"
)

// strayAge is far longer than it takes whoever waits for a process to collect it.
const strayAge = 2 * time.Second

// collectStrays cleans up after libcontainer has failed to start a process.
//
// libcontainer is written for a program that then exits. If it fails early, as when a container ends just as a probe
// enters it, it leaves children whose IDs it never learnt. The kernel does not let a container end while such a zombie
// remains in its PID namespace.
func collectStrays() {
	go func() {
		time.Sleep(strayAge / 4) // they have only just been killed
		if earlier := zombieHelpers(); len(earlier) > 0 {
			time.Sleep(strayAge)
			for _, pid := range zombieHelpers() {
				if slices.Contains(earlier, pid) {
					_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // does nothing to another's child
				}
			}
		}
		runtime.GC() // it also leaves its descriptors to their finalizers
	}()
}

// zombieHelpers lists the machine's processes that ended before they got from libcontainer to a container's program.
func zombieHelpers() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if stat, err := system.Stat(pid); err == nil && stat.State == system.Zombie && strings.HasPrefix(stat.Name, "runc:[") {
			pids = append(pids, pid)
		}
	}
	return pids
}
