//go:build linux

package podnet_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netlink"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/internal/network/podnet"
)

func TestMain(m *testing.M) { isolate.Main(m) }

var (
	must   = nettest.Must
	first  = config("0000000a", "10.244.0.0/16", "10.96.0.0/16")
	second = config("0000000b", "10.245.0.0/16", "10.97.0.0/16")
)

func config(id, pods, services string) podnet.Config {
	return podnet.Config{ID: id, Pods: netip.MustParsePrefix(pods), Services: netip.MustParsePrefix(services)}
}

func state(t *testing.T) []string {
	t.Helper()
	lines, err := nettest.State()
	must(t, err)
	return lines
}

// setUp prepares the host, and checks at the end of the test that Remove puts it back as it was.
func setUp(t *testing.T, cfg podnet.Config) *podnet.Network {
	t.Helper()
	isolate.Require(t)
	before := state(t)
	t.Cleanup(func() {
		must(t, podnet.Remove(cfg.ID))
		if diff := cmp.Diff(before, state(t)); diff != "" {
			t.Errorf("Remove did not restore the host (-before +after):\n%s", diff)
		}
	})
	must(t, podnet.Setup(cfg))
	network, err := podnet.New(cfg)
	must(t, err)
	return network
}

type pod struct {
	*nettest.Namespace
	addr netip.Addr
}

func (p pod) server() string { return p.addr.String() + ":80" }

func startPod(t *testing.T, network *podnet.Network, name string) pod {
	t.Helper()
	namespace := nettest.New(t)
	addr, err := network.Attach(name, namespace.Path())
	must(t, err)
	namespace.Serve(t, name, 80)
	return pod{namespace, addr}
}

func wantAnswer(t *testing.T, from *nettest.Namespace, to, server string, client netip.Addr) {
	t.Helper()
	for _, network := range []string{"tcp", "udp"} {
		got, err := from.Ask(network, to)
		if want := (nettest.Answer{Server: server, Client: client.String()}); err != nil || got != want {
			t.Errorf("%s to %s: got %v, %v; want %v", network, to, got, err, want)
		}
	}
}

func wantSilence(t *testing.T, from *nettest.Namespace, to string) {
	t.Helper()
	_, err := from.Dial("tcp", to, 200*time.Millisecond)
	if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() {
		t.Errorf("connecting to %s: got %v, want a timeout", to, err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestPodsAndHostSeeEachOthersOwnAddresses(t *testing.T) {
	network := setUp(t, first)
	a, b := startPod(t, network, "a"), startPod(t, network, "b")
	nettest.Host.Serve(t, "host", 80)
	must(t, podnet.Setup(first)) // as a restart does

	wantAnswer(t, a.Namespace, b.server(), "b", a.addr)
	wantAnswer(t, nettest.Host, a.server(), "a", first.Gateway())
	wantAnswer(t, a.Namespace, first.Gateway().String()+":80", "host", a.addr)
}

func TestOutside(t *testing.T) {
	isolate.Require(t)
	outside := nettest.Outside(t)
	outside.Serve(t, "outside", 80)
	nettest.Host.Serve(t, "host", 80)
	a := startPod(t, setUp(t, first), "a")

	t.Run("sees a pod as the host", func(t *testing.T) {
		wantAnswer(t, a.Namespace, nettest.OutsideAddr.String()+":80", "outside", nettest.HostAddr)
	})
	t.Run("reaches the host, and nothing of the cluster", func(t *testing.T) {
		wantAnswer(t, outside, nettest.HostAddr.String()+":80", "host", nettest.OutsideAddr)
		for _, to := range []string{a.server(), first.Gateway().String() + ":80", "10.96.0.5:80"} {
			wantSilence(t, outside, to)
		}
	})
	t.Run("gets no packet for the cluster's ranges", func(t *testing.T) {
		for to, want := range map[string]error{"10.96.0.5:80": syscall.ECONNREFUSED, "10.244.7.7:80": syscall.EHOSTUNREACH} {
			for _, from := range []*nettest.Namespace{nettest.Host, a.Namespace} {
				if _, err := from.Ask("tcp", to); !errors.Is(err, want) {
					t.Errorf("connecting to %s: got %v, want %v", to, err, want)
				}
			}
		}
	})
}

func TestPodsTakeTheMTUOfTheUplink(t *testing.T) {
	isolate.Require(t)
	nettest.Outside(t)
	uplink, err := netlink.LinkByName("uplink")
	must(t, err)
	must(t, netlink.LinkSetMTU(uplink, 1380))
	must(t, startPod(t, setUp(t, first), "a").Do(func() error {
		link, err := netlink.LinkByName("eth0")
		if err == nil && link.Attrs().MTU != 1330 {
			err = fmt.Errorf("the pod's MTU is %d, want 1330, which leaves room for VXLAN", link.Attrs().MTU)
		}
		return err
	}))
}

func TestNoAddressIsGivenTwice(t *testing.T) {
	cfg := config(first.ID, "10.244.0.0/28", "10.96.0.0/16")
	network := setUp(t, cfg)
	const room = 13
	var mu sync.Mutex
	var attaching sync.WaitGroup
	given := map[netip.Addr]string{}
	for i := range room {
		id, path := fmt.Sprint("pod", i), nettest.New(t).Path()
		attaching.Go(func() {
			addr, err := network.Attach(id, path)
			mu.Lock()
			defer mu.Unlock()
			if err != nil || given[addr] != "" || addr == cfg.Gateway() || !cfg.Pods.Contains(addr) {
				t.Errorf("%s got %v, %v, after %v", id, addr, err, given)
			}
			given[addr] = id
		})
	}
	attaching.Wait()

	restarted, err := podnet.New(cfg)
	must(t, err)
	full := state(t)
	_, err = restarted.Attach("late", nettest.New(t).Path())
	wantError(t, err, "all 13 pod addresses of 10.244.0.0/28 are in use")
	if diff := cmp.Diff(full, state(t)); diff != "" {
		t.Errorf("a failed Attach left something:\n%s", diff)
	}

	for range 2 {
		must(t, restarted.Detach("pod4"))
	}
	if late := startPod(t, restarted, "late"); given[late.addr] != "pod4" {
		t.Errorf("got %s, the address of %s; want that of pod4", late.addr, given[late.addr])
	}
}

func TestForwardingStaysOnUntilTheLastClusterLeaves(t *testing.T) {
	isolate.Require(t)
	const sysctl = "/proc/sys/net/ipv4/"
	for _, forwarding := range []string{"1", "0"} {
		must(t, os.WriteFile(sysctl+"ip_forward", []byte(forwarding), 0))
		must(t, os.WriteFile(sysctl+"conf/all/accept_redirects", []byte("0"), 0))
		before := state(t)
		must(t, podnet.Setup(first))
		must(t, podnet.Setup(second))
		network, err := podnet.New(second)
		must(t, err)
		a, b := startPod(t, network, "a"), startPod(t, network, "b")

		must(t, podnet.Remove(first.ID))
		wantAnswer(t, a.Namespace, b.server(), "b", a.addr)
		must(t, podnet.Remove(second.ID))
		if diff := cmp.Diff(before, state(t)); diff != "" {
			t.Errorf("with ip_forward=%s (-before +after):\n%s", forwarding, diff)
		}
	}
}

func TestBadRangesAreRefusedByName(t *testing.T) {
	isolate.Require(t)
	nettest.Outside(t)
	setUp(t, first)
	before := state(t)
	for _, tc := range []struct{ id, pods, services, want string }{
		{second.ID, "192.0.0.0/16", "10.97.0.0/16", "the pod range 192.0.0.0/16 overlaps 192.0.2.0/24, which the host reaches through uplink; choose another with --pod-cidr"},
		{second.ID, "10.245.0.0/16", "192.0.2.128/25", "the Service range 192.0.2.128/25 overlaps 192.0.2.0/24"},
		{second.ID, "10.244.8.0/24", "10.97.0.0/16", "another proa cluster uses (link proa-0000000a)"},
		{second.ID, "10.245.0.0/16", "10.245.1.0/24", "overlaps the Service range"},
		{second.ID, "fd00::/64", "10.97.0.0/16", "not IPv4"},
		{second.ID, "10.245.0.7/16", "10.97.0.0/16", "use --pod-cidr 10.245.0.0/16"},
		{second.ID, "10.245.0.0/31", "10.97.0.0/16", "too small"},
		{first.ID, "10.245.0.0/16", "10.96.0.0/16", "run `proa down`"},
	} {
		wantError(t, podnet.Setup(config(tc.id, tc.pods, tc.services)), tc.want)
	}
	if diff := cmp.Diff(before, state(t)); diff != "" {
		t.Errorf("a refusal changed the host:\n%s", diff)
	}
}
