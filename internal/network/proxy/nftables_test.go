//go:build linux

package proxy_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/network/podnet"
	"github.com/proa-run/proa/internal/network/proxy"
)

func TestMain(m *testing.M) { isolate.Main(m) }

const (
	serviceIP = "10.96.0.9"
	service   = serviceIP + ":80"
	podPort   = 8080
)

var (
	must   = nettest.Must
	ranges = podnet.Config{ID: "0000000a", Pods: netip.MustParsePrefix("10.244.0.0/16"), Services: netip.MustParsePrefix("10.96.0.0/16")}
)

// node is a host with the pods a, b and c.
type node struct {
	pods  map[string]*nettest.Namespace
	addrs map[string]netip.Addr
}

func newNode(t testing.TB) node {
	t.Helper()
	isolate.Require(t)
	must(t, podnet.Setup(ranges))
	t.Cleanup(func() { must(t, errors.Join(proxy.NewNFTables(ranges.ID).Remove(), podnet.Remove(ranges.ID))) })
	network, err := podnet.New(ranges)
	must(t, err)
	n := node{map[string]*nettest.Namespace{}, map[string]netip.Addr{}}
	for _, name := range []string{"a", "b", "c"} {
		n.pods[name] = nettest.New(t)
		n.pods[name].Serve(t, name, podPort)
		n.addrs[name], err = network.Attach(name, n.pods[name].Path())
		must(t, err)
	}
	return n
}

func newBackend(t testing.TB) *proxy.NFTables {
	backend := proxy.NewNFTables(ranges.ID)
	t.Cleanup(func() { must(t, backend.Close()) })
	return backend
}

// plan leads the Service, over TCP and UDP, to the pods named by the letters of names.
func (n node) plan(names string) proxy.Plan {
	var route proxy.Route
	for _, name := range names {
		route.Endpoints = append(route.Endpoints, netip.AddrPortFrom(n.addrs[string(name)], podPort))
	}
	address := netip.MustParseAddrPort(service)
	return proxy.Plan{{Address: address, Protocol: corev1.ProtocolTCP}: route, {Address: address, Protocol: corev1.ProtocolUDP}: route}
}

// answers counts who answers 300 new connections to the Service.
func answers(t *testing.T, from *nettest.Namespace, network string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for range 300 {
		answer, err := from.Ask(network, service)
		must(t, err)
		counts[answer.Server]++
	}
	return counts
}

func names(counts map[string]int) string { return strings.Join(slices.Sorted(maps.Keys(counts)), "") }

func TestConnectionsSpreadOverTheEndpoints(t *testing.T) {
	n := newNode(t)
	must(t, newBackend(t).Replace(n.plan("abc")))
	for client, from := range map[string]*nettest.Namespace{"the host": nettest.Host, "an endpoint": n.pods["a"]} {
		for _, network := range []string{"tcp", "udp"} {
			// Each share is 100, with a standard deviation of 8.
			if got := answers(t, from, network); min(got["a"], got["b"], got["c"]) < 45 {
				t.Errorf("%s from %s: %v", network, client, got)
			}
		}
	}
}

func TestAnEndpointSeesItsClientsAddress(t *testing.T) {
	n := newNode(t)
	must(t, newBackend(t).Replace(n.plan("b")))
	for client, want := range map[string]netip.Addr{"a": n.addrs["a"], "b": ranges.Gateway()} {
		if got, err := n.pods[client].Ask("tcp", service); err != nil || got.Client != want.String() {
			t.Errorf("from %s: got %v, %v; want the client %s", client, got, err, want)
		}
	}
}

func TestNoEndpointMeansARefusal(t *testing.T) {
	n, backend := newNode(t), newBackend(t)
	must(t, backend.Replace(n.plan("b")))
	must(t, backend.Update(n.plan("b"), nil))
	for _, tc := range []struct {
		from    *nettest.Namespace
		network string
		want    error
	}{
		// The kernel rations ICMP for each address, and other tests use up a's and b's share.
		{n.pods["c"], "tcp", syscall.ECONNREFUSED},
		{n.pods["c"], "udp", syscall.ECONNREFUSED},
		{nettest.Host, "tcp", syscall.ECONNREFUSED},
		{nettest.Host, "udp", syscall.EPERM}, // the send itself fails
	} {
		if _, err := tc.from.Ask(tc.network, service); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.network, err, tc.want)
		}
	}
}

func TestNoConnectionFailsDuringChangesAndRestarts(t *testing.T) {
	n := newNode(t)
	plans := []proxy.Plan{n.plan("abc"), n.plan("c"), n.plan("ab"), n.plan("b")}
	must(t, newBackend(t).Replace(plans[0]))
	done := make(chan error, 1)
	go func() {
		var err error
		for range 4 {
			backend := proxy.NewNFTables(ranges.ID)
			err = errors.Join(err, podnet.Setup(ranges), backend.Replace(plans[0]))
			for i := range 3 * len(plans) {
				err = errors.Join(err, backend.Update(plans[i%len(plans)], plans[(i+1)%len(plans)]))
			}
			err = errors.Join(err, backend.Close())
		}
		done <- err
	}()
	for i := 0; len(done) == 0; i++ {
		if _, err := n.pods["a"].Ask("tcp", service); err != nil {
			t.Errorf("connection %d: %v", i, err)
			break
		}
	}
	must(t, <-done)
}

// generate returns a plan of up to n Services, each with the number of endpoints that size gives.
func generate(random *rand.Rand, n int, size func() int) proxy.Plan {
	plan := proxy.Plan{}
	for i := range n {
		var route proxy.Route
		for j := range size() {
			route.Endpoints = append(route.Endpoints, netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 244, byte(j), byte(random.IntN(3))}), podPort))
		}
		if len(route.Endpoints) > 0 {
			address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 96, byte(1 + i>>8), byte(i)}), 80)
			plan[proxy.Frontend{Address: address, Protocol: corev1.ProtocolTCP}] = route
		}
	}
	return plan
}

func elements(t *testing.T) (all []string) {
	t.Helper()
	var conn nftables.Conn
	for _, name := range []string{"services", "endpoints"} {
		elements, err := conn.GetSetElements(&nftables.Set{Table: nft.Table("proa-" + ranges.ID + "-services"), Name: name})
		must(t, err)
		for _, e := range elements {
			all = append(all, fmt.Sprintf("%x %q", e.Key, e.Val))
		}
	}
	slices.Sort(all)
	return all
}

func TestUpdatesEndWhereAReplacementDoes(t *testing.T) {
	newNode(t)
	random := rand.New(rand.NewPCG(1, 2))
	backend, current := newBackend(t), proxy.Plan{}
	must(t, backend.Replace(current))
	for step := range 20 {
		next := generate(random, 30, func() int { return random.IntN(5) })
		must(t, backend.Update(current, next))
		updated := elements(t)
		must(t, backend.Replace(next))
		if diff := cmp.Diff(elements(t), updated); diff != "" || len(updated) < len(next) {
			t.Fatalf("step %d left %d elements (-replaced +updated):\n%s", step, len(updated), diff)
		}
		current = next
	}
}

func TestFiveThousandServicesFitOneTransaction(t *testing.T) {
	n := newNode(t)
	plan := generate(rand.New(rand.NewPCG(1, 2)), 5000, func() int { return 10 })
	maps.Copy(plan, n.plan("bc"))
	must(t, newBackend(t).Replace(plan))
	if got := names(answers(t, n.pods["a"], "tcp")); got != "bc" {
		t.Errorf("%q answered, want b and c", got)
	}
}

func BenchmarkOneEndpointChanges(b *testing.B) {
	for _, services := range []int{50, 5000} {
		b.Run(fmt.Sprint(services, " Services"), func(b *testing.B) {
			n, backend := newNode(b), newBackend(b)
			must(b, backend.Replace(generate(rand.New(rand.NewPCG(1, 2)), services, func() int { return 10 })))
			before, after := n.plan("ab"), n.plan("abc")
			for _, plan := range []proxy.Plan{before, after} {
				maps.DeleteFunc(plan, func(f proxy.Frontend, _ proxy.Route) bool { return f.Protocol == corev1.ProtocolUDP })
			}
			must(b, backend.Update(nil, before))
			for b.Loop() {
				must(b, backend.Update(before, after))
				before, after = after, before
			}
		})
	}
}
