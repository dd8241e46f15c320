package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/network/nettest"
)

// Footprint lists the links, routes, rules and mounts of this process's namespaces, the processes
// that descend from it, and the cgroups of the clusters with the given IDs: cgroups belong to the
// whole machine, where other clusters come and go.
func Footprint(clusterIDs ...string) ([]string, error) {
	lines, networkErr := nettest.State()
	mounts, mountsErr := mountinfo.GetMounts(nil)
	processes, processesErr := Descendants()
	if err := errors.Join(networkErr, mountsErr, processesErr); err != nil {
		return nil, err
	}
	for _, mount := range mounts {
		lines = append(lines, "mount "+mount.Mountpoint)
		for _, id := range clusterIDs {
			cgroup := filepath.Join(mount.Mountpoint, "proa-"+id)
			if mount.FSType != "cgroup" && mount.FSType != "cgroup2" {
				continue
			}
			if _, err := os.Stat(cgroup); err == nil {
				lines = append(lines, "cgroup "+cgroup)
			}
		}
	}
	for pid, name := range processes {
		lines = append(lines, fmt.Sprintf("process %s %d", name, pid))
	}
	slices.Sort(lines)
	return lines, nil
}

// AdoptOrphans keeps daemons and containers among this process's descendants when their parents go.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// Descendants returns the name of each living process that descends from this one, by its ID.
func Descendants() (map[int]string, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil { // else it has just ended
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	living := map[int]string{}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = append(queue[1:], children[queue[0].PID]...) {
		if queue[0].State != "Z" {
			living[queue[0].PID] = queue[0].Comm
		}
	}
	return living, nil
}
