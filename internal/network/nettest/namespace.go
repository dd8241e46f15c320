//go:build linux

// Package nettest stages pods and neighbours for tests, as network namespaces, and sends real
// packets between them. Its callers must themselves run in a private network namespace.
package nettest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// The addresses on the link that [Outside] makes. They are reserved for documentation.
var (
	HostAddr    = netip.MustParseAddr("192.0.2.1")
	OutsideAddr = netip.MustParseAddr("192.0.2.2")
)

// Namespace is a network namespace. The nil one is the test's own.
type Namespace struct{ handle netns.NsHandle }

// Host is the test's own namespace.
var Host *Namespace

// New returns an empty namespace that lasts as long as the test.
func New(t testing.TB) *Namespace {
	t.Helper()
	n := &Namespace{}
	Must(t, visit(func() (err error) {
		if n.handle, err = netns.New(); err != nil {
			return err
		}
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
	}))
	t.Cleanup(func() { n.handle.Close() })
	return n
}

// Of returns the namespace of a process, for as long as the test lasts.
func Of(t testing.TB, pid int) *Namespace {
	t.Helper()
	handle, err := netns.GetFromPid(pid)
	Must(t, err)
	t.Cleanup(func() { handle.Close() })
	return &Namespace{handle}
}

// Outside returns a namespace that plays the rest of the world: the host's default route leads to
// it, and its own to the host.
func Outside(t testing.TB) *Namespace {
	t.Helper()
	n := New(t)
	uplink := netlink.NewVeth(netlink.NewLinkAttrs())
	uplink.Name, uplink.PeerName, uplink.PeerNamespace = "uplink", "uplink", netlink.NsFd(n.handle)
	Must(t, netlink.LinkAdd(uplink))
	t.Cleanup(func() { Must(t, netlink.LinkDel(uplink)) })
	Must(t, configureUplink(HostAddr, OutsideAddr))
	Must(t, n.Do(func() error { return configureUplink(OutsideAddr, HostAddr) }))
	return n
}

func configureUplink(own, peer netip.Addr) error {
	link, err := netlink.LinkByName("uplink")
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: own.AsSlice(), Mask: net.CIDRMask(24, 32)}}),
		netlink.LinkSetUp(link),
		netlink.RouteAdd(&netlink.Route{Gw: peer.AsSlice()}),
	)
}

// Path returns a name by which the namespace can be opened.
func (n *Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.handle) }

// Do runs f in the namespace. A socket that f opens stays there.
func (n *Namespace) Do(f func() error) error {
	if n == Host {
		return f()
	}
	return visit(func() error {
		if err := netns.Set(n.handle); err != nil {
			return err
		}
		return f()
	})
}

// visit runs f, which may move its thread to another namespace, and brings the thread back.
func visit(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(f(), netns.Set(home))
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
