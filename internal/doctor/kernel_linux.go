package doctor

import (
	"fmt"
	"os"
	goruntime "runtime"
	"strconv"
	"strings"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/runtime"
)

// asRoot reports whether a check that needs root can run, and notes it if not.
func (v *visit) asRoot() bool {
	if os.Geteuid() != 0 {
		v.note(Skipped, "Run this with sudo. Without root, nodes are simulated and need none of it.", "only root can check this")
	}
	return os.Geteuid() == 0
}

func (v *visit) kernel() {
	if !v.asRoot() {
		return
	}
	if err := runtime.CheckKernel(); err != nil {
		v.note(Failed, "Mend that, or run simulated nodes with `proa server --simulate 3`.", "%v", err)
	} else {
		v.ok("it has namespaces and overlayfs")
	}
	if err := elsewhere(func() {
		named := func(name string) netlink.LinkAttrs { return netlink.LinkAttrs{Name: name} }
		v.feature(Failed, "veth links, for pods", "veth", netlink.LinkAdd(&netlink.Veth{LinkAttrs: named("a"), PeerName: "b"}))
		v.feature(Failed, "bridges, for the pods' gateway", "bridge", netlink.LinkAdd(&netlink.Bridge{LinkAttrs: named("c")}))
		v.feature(Warning, "VXLAN, between machines", "vxlan", netlink.LinkAdd(&netlink.Vxlan{LinkAttrs: named("d"), VxlanId: 1}))
		v.feature(Failed, "nftables with NAT, for Services", "nft_chain_nat nft_masq nft_ct nft_numgen", nft.Rewrite("trial", func(d *nft.Draft) {
			d.NAT("out", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource, nft.All(nft.Known(), nft.Chance(2), nft.Masquerade()))
		}))
	}); err != nil {
		v.note(Failed, "Inside a container, run it privileged.", "no network namespace can be made: %v", err)
	}
	if used, most := sysctl("net/netfilter/nf_conntrack_count"), sysctl("net/netfilter/nf_conntrack_max"); most > 0 && used > most*8/10 {
		v.note(Warning, fmt.Sprintf("sysctl -w net.netfilter.nf_conntrack_max=%d", 2*most), "%d of %d connections are tracked, and past that new ones are dropped", used, most)
	}
}

// elsewhere does work in a network namespace that ends with it.
func elsewhere(work func()) error {
	goruntime.LockOSThread()
	home, err := netns.Get()
	if err == nil {
		defer home.Close()
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			work()
			if err := netns.Set(home); err != nil {
				return err // and no other goroutine gets this thread
			}
		}
	}
	goruntime.UnlockOSThread()
	return err
}

func (v *visit) feature(otherwise Status, name, modules string, err error) {
	if err != nil {
		v.note(otherwise, "modprobe -a "+modules+"; on Ubuntu they may be in linux-modules-extra.", "it lacks %s: %v", name, err)
	} else {
		v.ok("it has %s", name)
	}
}

func sysctl(name string) int {
	text, _ := os.ReadFile("/proc/sys/" + name)
	value, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return value
}

func (v *visit) cgroups() {
	if !v.asRoot() {
		return
	}
	if err := cgroup.Check(); err != nil {
		v.note(Failed, "On a Raspberry Pi, add cgroup_enable=memory to cmdline.txt. Inside a container, run it privileged.", "%v", err)
		return
	}
	if v.ok("version %d has the controllers for CPU, memory and processes", map[bool]int{false: 1, true: 2}[cgroup.Unified()]); !cgroup.CanLimitSwap() {
		v.note(Warning, "Add swapaccount=1 to the kernel's command line, or turn swap off.", "swap is not counted, so a container can pass its memory limit")
	}
}
