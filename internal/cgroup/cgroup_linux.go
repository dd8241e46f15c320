package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"
)

// A Group is the absolute path of a control group, the same in every hierarchy.
type Group string

// Cluster returns the root of a cluster's subtree.
func Cluster(id string) Group { return Group("/proa-" + id) }

// Pods returns the group of all of a cluster's pods.
func Pods(clusterID string) Group { return Cluster(clusterID).Child("pods") }

// Holds reports whether other lies below g.
func (g Group) Holds(other Group) bool {
	return strings.HasPrefix(path.Clean(string(other)), string(g)+"/")
}

// Child returns the group called name inside g.
func (g Group) Child(name string) Group { return Group(path.Join(string(g), name)) }

func (g Group) manager() (cgroups.Manager, error) {
	m, err := manager.New(&cgroups.Cgroup{Path: string(g), Resources: &cgroups.Resources{}})
	if err != nil {
		return nil, fmt.Errorf("cgroup %s: %w", g, err)
	}
	return m, nil
}

// Join creates g and moves the calling process into it.
func (g Group) Join() error {
	m, err := g.manager()
	if err != nil {
		return err
	}
	if err := m.Apply(os.Getpid()); err != nil {
		return fmt.Errorf("join cgroup %s: %w", g, err)
	}
	return nil
}

// Processes lists the processes in g and below it.
func (g Group) Processes() ([]int, error) {
	m, err := g.manager()
	if err != nil {
		return nil, err
	}
	pids, err := m.GetAllPids()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil, nil
	}
	return pids, err
}

// OOMKilled reports whether the kernel has killed a process of g for want of memory.
func (g Group) OOMKilled() bool {
	m, err := g.manager()
	if err != nil {
		return false
	}
	kills, err := m.OOMKillCount()
	return err == nil && kills > 0
}

// Remove kills every process in g and below it, and removes the groups.
func (g Group) Remove() error {
	m, err := g.manager()
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if err = g.kill(m); err == nil {
			err = m.Destroy()
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("remove cgroup %s: %w", g, err)
		}
	}
}

// kill signals the processes of g, and returns nil only if there were none.
func (g Group) kill(m cgroups.Manager) error {
	pids, err := g.Processes()
	if err != nil || len(pids) == 0 {
		return err
	}
	// Frozen processes neither fork nor exit, so the second list is whole and no number in it can be reused.
	// Without a freezer the caller's loop does the job.
	_ = m.Freeze(cgroups.Frozen)
	defer func() { _ = m.Freeze(cgroups.Thawed) }()
	if pids, err = g.Processes(); err != nil {
		return err
	}
	for _, pid := range pids {
		if pid > 0 { // a process in another PID namespace is listed as 0, which to kill(2) means our own group
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	return fmt.Errorf("%d processes do not end", len(pids))
}
