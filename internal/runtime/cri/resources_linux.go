package cri

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/cgroup"
)

// buildResources relies on zero meaning "not set" to libcontainer, as it does in CRI.
func buildResources(r *api.LinuxContainerResources) *specs.LinuxResources {
	out := &specs.LinuxResources{
		CPU: &specs.LinuxCPU{
			Shares: new(uint64(r.GetCpuShares())), Quota: new(r.GetCpuQuota()), Period: new(uint64(r.GetCpuPeriod())),
			Cpus: r.GetCpusetCpus(), Mems: r.GetCpusetMems(),
		},
		Unified: r.GetUnified(),
	}
	if limit := r.GetMemoryLimitInBytes(); limit > 0 {
		out.Memory = &specs.LinuxMemory{Limit: &limit}
		if cgroup.CanLimitSwap() {
			// This one counts memory and swap together, so by default there is no swap to evade the limit with.
			out.Memory.Swap = new(max(limit, r.MemorySwapLimitInBytes))
		}
	}
	for _, pages := range r.GetHugepageLimits() {
		out.HugepageLimits = append(out.HugepageLimits, specs.LinuxHugepageLimit{Pagesize: pages.PageSize, Limit: pages.Limit})
	}
	return out
}

// UpdateContainerResources changes the CPU and memory of a running container. It refuses a memory
// limit below what is in use.
func (r *Runtime) UpdateContainerResources(_ context.Context, req *api.UpdateContainerResourcesRequest) (*api.UpdateContainerResourcesResponse, error) {
	c, t, err := r.running(req.ContainerId)
	if err != nil {
		return nil, err
	}
	c.ops.Lock()
	defer c.ops.Unlock()
	wanted, config := buildResources(req.Linux), t.box.Config()
	group, next := *config.Cgroups, *config.Cgroups.Resources
	next.CpuShares, next.CpuQuota, next.CpuPeriod = *wanted.CPU.Shares, *wanted.CPU.Quota, *wanted.CPU.Period
	next.CpuWeight, next.MemoryCheckBeforeUpdate = cgroups.ConvertCPUSharesToCgroupV2Value(next.CpuShares), true
	if wanted.Memory != nil {
		next.Memory, next.MemorySwap = *wanted.Memory.Limit, ptr.Deref(wanted.Memory.Swap, 0)
	}
	group.Resources, config.Cgroups = &next, &group
	if err := t.box.Set(config); err != nil {
		return nil, err
	}
	return &api.UpdateContainerResourcesResponse{}, c.update(func(status *api.ContainerStatus) { status.Resources.Linux = req.Linux })
}

// oomScore never goes below the runtime's own: that takes a capability which it may lack, and the runtime's death
// would end every container.
func oomScore(wanted int64) (*int, error) {
	text, err := os.ReadFile("/proc/self/oom_score_adj")
	if err != nil {
		return nil, err
	}
	own, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return new(max(own, int(wanted))), err
}

// rlimits lets a container open as many files as the runtime may, up to the number that Docker made usual.
func rlimits() ([]configs.Rlimit, error) {
	var own unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &own)
	files := min(own.Max, 1<<20)
	return []configs.Rlimit{{Type: unix.RLIMIT_NOFILE, Soft: files, Hard: files}}, err
}
