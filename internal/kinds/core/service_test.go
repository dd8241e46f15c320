package core_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/kinds/core"
)

// services starts a cluster whose Service range is the given one.
func services(t *testing.T, cidr string) typedcorev1.ServiceInterface {
	c := clustertest.Start(t, cluster.Config{ServiceCIDR: netip.MustParsePrefix(cidr), Disable: []string{"controllers", "scheduler", "nodes"}})
	config := c.RESTConfig()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return typedcorev1.NewForConfigOrDie(config).Services(metav1.NamespaceDefault)
}

func service(name string, spec corev1.ServiceSpec) *corev1.Service {
	if spec.Ports == nil {
		spec.Ports = []corev1.ServicePort{{Port: 80}}
	}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

func TestConcurrentServicesFillTheRangeOnce(t *testing.T) {
	api := services(t, "10.97.0.0/26")
	const free = 64 - 3
	var (
		wg               sync.WaitGroup
		mu               sync.Mutex
		addresses, ports = sets.New[string](), sets.New[int32]()
		refused          int
	)
	for i := range free + 5 {
		wg.Go(func() {
			s, err := api.Create(t.Context(), service(fmt.Sprint("s", i), corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}), metav1.CreateOptions{})
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				addresses.Insert(s.Spec.ClusterIP)
				ports.Insert(s.Spec.Ports[0].NodePort)
			case strings.Contains(err.Error(), "every address of the Service range 10.97.0.0/26 is taken"):
				refused++
			default:
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if len(addresses) != free || len(ports) != free || refused != 5 || addresses.HasAny("10.97.0.0", "10.97.0.1", "10.97.0.63") {
		t.Errorf("%d refused, %d node ports, and the addresses %v", refused, len(ports), sets.List(addresses))
	}
}

func TestClaimsFollowTheService(t *testing.T) {
	api, ctx := services(t, "10.97.0.0/24"), t.Context()
	byAddress := func(address string) corev1.ServiceSpec { return corev1.ServiceSpec{ClusterIP: address} }
	byPort := func(port int32) corev1.ServiceSpec {
		return corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80, NodePort: port}}}
	}
	expect := func(when string, spec corev1.ServiceSpec, available bool) {
		t.Helper()
		_, err := api.Create(ctx, service("rival", spec), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if available && err != nil || !available && !apierrors.IsInvalid(err) {
			t.Errorf("%s, asking for %s%v: %v", when, spec.ClusterIP, spec.Ports, err)
		}
	}
	must := func(s *corev1.Service, err error) *corev1.Service {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	retype := func(patch string) *corev1.Service {
		return must(api.Patch(ctx, "web", types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
	}

	manifest := service("web", corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal})
	first := must(api.Create(ctx, manifest, metav1.CreateOptions{})).Spec
	if again := must(api.Update(ctx, manifest, metav1.UpdateOptions{})).Spec; !reflect.DeepEqual(again, first) {
		t.Errorf("the same manifest changes the Service:\n%s", gocmp.Diff(first, again))
	}
	address, port, health := byAddress(first.ClusterIP), byPort(first.Ports[0].NodePort), byPort(first.HealthCheckNodePort)
	expect("while it is held", address, false)
	expect("in another spelling", byAddress("0"+first.ClusterIP), false)
	expect("while it is held", port, false)
	expect("while it is held", health, false)

	retype(`{"spec":{"type":"NodePort"}}`)
	expect("after LoadBalancer", health, true)
	expect("after LoadBalancer", port, false)
	retype(`{"spec":{"type":"ClusterIP"}}`)
	expect("after NodePort", port, true)
	expect("after NodePort", address, false)
	retype(`{"spec":{"type":"ExternalName","externalName":"example.com"}}`)
	expect("after ClusterIP", address, true)
	expect("after a dry run", address, true)

	address = byAddress(retype(`{"spec":{"type":"ClusterIP"}}`).Spec.ClusterIP)
	expect("after ExternalName", address, false)
	if err := api.Delete(ctx, "web", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	expect("after deletion", address, true)
	for _, outside := range []string{"10.97.0.0", "10.97.0.1", "10.97.0.255", "10.98.0.5", "fd00::5"} {
		expect("outside the range", byAddress(outside), false)
	}
	expect("outside the range", byPort(80), false)
}

func TestAllocationKeepsTheLowBandForLast(t *testing.T) {
	kind := core.Service(netip.MustParsePrefix("10.97.0.0/24"), utilnet.PortRange{Base: 30000, Size: 253})
	held, asked := sets.New[string](), 0
	for i := range 253 {
		s := service("s", corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort})
		kind.Default(s)
		if err := kind.Allocate(s, nil, func(claim string) bool { asked++; return held.Has(claim) }); err != nil {
			t.Fatalf("Service %d: %v", i, err)
		}
		held.Insert(kind.Claims(s)...)
		if low := netip.MustParseAddr(s.Spec.ClusterIP).As4()[3] <= 16; low != (i >= 253-15) {
			t.Errorf("Service %d has the address %s", i, s.Spec.ClusterIP)
		}
		if low := s.Spec.Ports[0].NodePort < 30016; low != (i >= 253-16) {
			t.Errorf("Service %d has the node port %d", i, s.Spec.Ports[0].NodePort)
		}
		if i == 120 && asked > 10*i {
			t.Errorf("half of the ranges took %d look-ups", asked)
		}
	}
}

func TestPortsThatDifferInProtocolShareANodePort(t *testing.T) {
	kind := core.Service(netip.MustParsePrefix("10.97.0.0/24"), utilnet.PortRange{Base: 30000, Size: 3})
	s := service("dns", corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{
		{Name: "a", Port: 1}, {Name: "b", Port: 1, Protocol: corev1.ProtocolUDP},
		{Name: "c", Port: 2}, {Name: "d", Port: 2, Protocol: corev1.ProtocolUDP, NodePort: 30000},
		{Name: "e", Port: 3, NodePort: 30001},
	}})
	kind.Default(s)
	if err := kind.Allocate(s, nil, func(string) bool { return false }); err != nil {
		t.Fatal(err)
	}
	for i, want := range []int32{30002, 30002, 30000, 30000, 30001} {
		if got := s.Spec.Ports[i]; got.NodePort != want {
			t.Errorf("port %s has the node port %d, want %d", got.Name, got.NodePort, want)
		}
	}
}
