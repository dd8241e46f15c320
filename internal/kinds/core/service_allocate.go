package core

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/proa-run/proa/internal/kinds/check"
)

// FirstServiceIP returns the address that is kept for the Service default/kubernetes.
func FirstServiceIP(addresses netip.Prefix) netip.Addr { return addresses.Masked().Addr().Next() }

// Claims are stored, so their spelling never changes.
func addressClaim(address netip.Addr) string { return "ip/" + address.String() }
func nodePortClaim(port int32) string        { return "nodeport/" + strconv.Itoa(int(port)) }

func serviceClaims(s *corev1.Service) []string {
	var claims []string
	if address, ok := parseClusterIP(s.Spec.ClusterIP); ok {
		claims = append(claims, addressClaim(address))
	}
	ports := nodePortsOf(&s.Spec).Insert(s.Spec.HealthCheckNodePort).Delete(0)
	for _, port := range sets.List(ports) {
		claims = append(claims, nodePortClaim(port))
	}
	return claims
}

// parseClusterIP reads every spelling of an address as the same one.
func parseClusterIP(text string) (netip.Addr, bool) {
	address, ok := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	return address.Unmap(), ok
}

// serviceRanges are what cluster IPs and node ports are drawn from.
type serviceRanges struct {
	addresses netip.Prefix
	ports     utilnet.PortRange
}

// serviceAllocation is one write of one Service.
type serviceAllocation struct {
	serviceRanges
	service *corev1.Service
	taken   func(claim string) bool
	// granted are the node ports that this write has taken so far.
	granted sets.Set[int32]
}

func (r serviceRanges) allocate(s, old *corev1.Service, taken func(string) bool) error {
	if isExternalName(&s.Spec) {
		return nil
	}
	a := serviceAllocation{serviceRanges: r, service: s, taken: taken, granted: sets.New[int32]()}
	var oldSpec *corev1.ServiceSpec
	if old != nil {
		oldSpec = &old.Spec
	}
	if errs := check.Run(func(root check.Field) { settleServiceFamilies(root.Child("spec"), &s.Spec, oldSpec) }); len(errs) > 0 {
		return a.invalid(errs...)
	}
	if old == nil || isExternalName(oldSpec) {
		if err := a.clusterIP(); err != nil {
			return err
		}
	}
	if allowsNodePorts(&s.Spec) {
		if err := a.nodePorts(oldSpec); err != nil {
			return err
		}
	}
	if needsHealthCheckPort(&s.Spec) && (old == nil || !needsHealthCheckPort(oldSpec)) {
		return a.healthCheckPort()
	}
	return nil
}

func (a *serviceAllocation) invalid(errs ...*field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, a.service.Name, errs)
}

func (a *serviceAllocation) clusterIP() error {
	spec := &a.service.Spec
	if spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	if address, named := parseClusterIP(spec.ClusterIP); named {
		if problem := a.addressProblem(address); problem != "" {
			return a.invalid(field.Invalid(field.NewPath("spec", "clusterIPs"), spec.ClusterIPs, problem))
		}
		return nil
	}
	// The draw leaves out the network's address, the API's and the broadcast address.
	size := a.addressCount()
	offset, ok := draw(size-3, reservedBand(size, 16, 256)-1, func(i int) bool { return !a.taken(addressClaim(a.addressAt(i + 2))) })
	if !ok {
		return apierrors.NewInternalError(fmt.Errorf("every address of the Service range %s is taken", a.addresses))
	}
	spec.ClusterIP = a.addressAt(offset + 2).String()
	spec.ClusterIPs = []string{spec.ClusterIP}
	return nil
}

func (r serviceRanges) addressCount() int { return 1 << (32 - r.addresses.Bits()) }

func (r serviceRanges) addressAt(offset int) netip.Addr {
	address := r.addresses.Addr().As4()
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+uint32(offset))
	return netip.AddrFrom4(address)
}

// addressProblem says why the Service cannot have the address that it names, if it cannot.
func (a *serviceAllocation) addressProblem(address netip.Addr) string {
	first, last := FirstServiceIP(a.addresses), a.addressAt(a.addressCount()-2)
	switch {
	case address.Less(first) || last.Less(address):
		return fmt.Sprintf("Services have addresses from %s to %s", first, last)
	case address == first && (a.service.Namespace != metav1.NamespaceDefault || a.service.Name != "kubernetes"):
		return "the address is kept for the Service default/kubernetes"
	case a.taken(addressClaim(address)):
		return "the address is already allocated to another Service"
	}
	return ""
}

func (a *serviceAllocation) nodePorts(old *corev1.ServiceSpec) error {
	if old == nil {
		return a.firstNodePorts()
	}
	spec := &a.service.Spec
	held, asked := nodePortsOf(old), nodePortsOf(spec)
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if held.Has(port.NodePort) || port.NodePort == 0 && !needsNodePorts(spec) {
			continue
		}
		if err := a.nodePort(i, asked); err != nil {
			return err
		}
		held.Insert(port.NodePort)
	}
	return nil
}

// firstNodePorts gives the ports of a new Service that differ only in protocol one node port.
func (a *serviceAllocation) firstNodePorts() error {
	spec := &a.service.Spec
	asked, shared := nodePortsOf(spec), map[int32]int32{}
	for _, port := range spec.Ports {
		shared[port.Port] = cmp.Or(shared[port.Port], port.NodePort)
	}
	settled := sets.New[int32]()
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort == 0 && !needsNodePorts(spec) {
			continue
		}
		port.NodePort = cmp.Or(port.NodePort, shared[port.Port])
		if settled.Has(port.Port) && port.NodePort == shared[port.Port] {
			continue
		}
		if err := a.nodePort(i, asked); err != nil {
			return err
		}
		if !settled.Has(port.Port) {
			settled.Insert(port.Port)
			shared[port.Port] = port.NodePort
		}
	}
	return nil
}

// nodePort grants spec.ports[i] the node port that it names, or one that no port has asked for.
func (a *serviceAllocation) nodePort(i int, asked sets.Set[int32]) (err error) {
	port := &a.service.Spec.Ports[i].NodePort
	if *port == 0 {
		*port, err = a.drawPort(asked)
	} else if problem := a.portProblem(*port); problem != "" {
		err = a.invalid(field.Invalid(field.NewPath("spec", "ports").Index(i).Child("nodePort"), *port, problem))
	}
	a.granted.Insert(*port)
	return err
}

func (a *serviceAllocation) healthCheckPort() (err error) {
	port := &a.service.Spec.HealthCheckNodePort
	if *port == 0 {
		*port, err = a.drawPort(nil)
	} else if problem := a.portProblem(*port); problem != "" {
		err = a.invalid(field.Invalid(field.NewPath("spec", "healthCheckNodePort"), *port, problem))
	}
	return err
}

// portProblem says why the Service cannot have a node port, if it cannot.
func (a *serviceAllocation) portProblem(port int32) string {
	switch {
	case !a.ports.Contains(int(port)):
		return "node ports are in the range " + a.ports.String()
	case a.granted.Has(port) || a.taken(nodePortClaim(port)):
		return "the port is already allocated"
	}
	return ""
}

func (a *serviceAllocation) drawPort(asked sets.Set[int32]) (int32, error) {
	offset, ok := draw(a.ports.Size, reservedBand(a.ports.Size, 32, 128), func(i int) bool {
		port := int32(a.ports.Base + i)
		return !asked.Has(port) && port != a.service.Spec.HealthCheckNodePort && a.portProblem(port) == ""
	})
	if !ok {
		return 0, apierrors.NewInternalError(fmt.Errorf("every node port in the range %s is taken", a.ports))
	}
	return int32(a.ports.Base + offset), nil
}

// reservedBand returns how many values at the start of a range are drawn last, so that users can
// name them without a collision: the given fraction of the range, but from 16 to most.
func reservedBand(size, fraction, most int) int {
	if size <= 16 {
		return 0
	}
	return min(max(16, size/fraction), most)
}

// draw returns a random free number below size, and one below reserved only if no other is free.
func draw(size, reserved int, free func(int) bool) (int, bool) {
	reserved = max(reserved, 0)
	if i, ok := drawBetween(reserved, size, free); ok {
		return i, true
	}
	return drawBetween(0, min(reserved, size), free)
}

// drawBetween guesses, which takes a few tries until the range is nearly full, and then scans.
func drawBetween(low, high int, free func(int) bool) (int, bool) {
	size := high - low
	if size <= 0 {
		return 0, false
	}
	const guesses = 64
	for range guesses {
		if i := low + rand.IntN(size); free(i) {
			return i, true
		}
	}
	start := rand.IntN(size)
	for step := range size {
		if i := low + (start+step)%size; free(i) {
			return i, true
		}
	}
	return 0, false
}
