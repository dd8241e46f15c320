package cgroup

import (
	"fmt"
	"time"

	"github.com/opencontainers/cgroups"
)

// Limits bound a group. Zero leaves a bound as it is.
type Limits struct {
	// CPUShares is the weight, with 1024 for one CPU. CPUQuota is the microseconds allowed in each CPUPeriod.
	CPUShares, CPUQuota, CPUPeriod int64
	Memory, Processes              int64
}

// Unified reports whether the machine has cgroup v2.
func Unified() bool { return cgroups.IsCgroup2UnifiedMode() }

// Limit creates g if need be, and bounds it.
func (g Group) Limit(l Limits) error {
	m, err := g.manager()
	if err != nil {
		return err
	}
	r := &cgroups.Resources{
		CpuShares: uint64(l.CPUShares), CpuWeight: cgroups.ConvertCPUSharesToCgroupV2Value(uint64(l.CPUShares)),
		CpuQuota: l.CPUQuota, CpuPeriod: uint64(l.CPUPeriod), Memory: l.Memory, SkipDevices: true,
	}
	if l.Processes > 0 {
		r.PidsLimit = &l.Processes
	}
	const noProcess = -1
	if err = m.Apply(noProcess); err == nil {
		err = m.Set(r)
	}
	if err != nil {
		return fmt.Errorf("limit cgroup %s: %w", g, err)
	}
	return nil
}

// Use is what the processes of a group have taken.
type Use struct {
	CPU time.Duration
	// WorkingSet is Memory without the files that the kernel would drop first.
	Memory, WorkingSet, RSS uint64
}

// Use measures g.
func (g Group) Use() (Use, error) {
	m, err := g.manager()
	if err != nil {
		return Use{}, err
	}
	s, err := m.Stats(&cgroups.StatsOptions{Controllers: cgroups.CPU | cgroups.Memory})
	if err != nil {
		return Use{}, fmt.Errorf("measure cgroup %s: %w", g, err)
	}
	memory, detail := s.MemoryStats.Usage.Usage, s.MemoryStats.Stats
	idle, rss := detail["total_inactive_file"], detail["total_rss"]
	if Unified() {
		idle, rss = detail["inactive_file"], detail["anon"]
	}
	return Use{CPU: time.Duration(s.CpuStats.CpuUsage.TotalUsage), Memory: memory, WorkingSet: memory - min(idle, memory), RSS: rss}, nil
}
