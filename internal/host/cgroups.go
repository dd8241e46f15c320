//go:build linux

package host

import (
	"k8s.io/apimachinery/pkg/types"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/cgroup"
)

// podGroups is a subtree of cgroups as a [node.Cgroups].
type podGroups struct{ all cgroup.Group }

func (g podGroups) of(uid types.UID) cgroup.Group { return g.all.Child(string(uid)) }

func (g podGroups) Path(uid types.UID) string  { return string(g.of(uid)) }
func (g podGroups) Remove(uid types.UID) error { return g.of(uid).Remove() }
func (podGroups) Unified() bool                { return cgroup.Unified() }

func (g podGroups) Limit(uid types.UID, r *cri.LinuxContainerResources, processes int64) error {
	return g.of(uid).Limit(cgroup.Limits{CPUShares: r.CpuShares, CPUQuota: r.CpuQuota, CPUPeriod: r.CpuPeriod, Memory: r.MemoryLimitInBytes, Processes: processes})
}

func (g podGroups) WorkingSet(uid types.UID) int64 {
	use, _ := g.of(uid).Use() // a group that is not there uses nothing
	return int64(use.WorkingSet)
}
