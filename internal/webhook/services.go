package webhook

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

// Service is one port of a Service. Port 0 means 443.
type Service struct {
	Namespace, Name string
	Port            int32
}

func (s Service) port() int32      { return cmp.Or(s.Port, httpsPort) }
func (s Service) host() string     { return s.Name + "." + s.Namespace + ".svc" }
func (s Service) hostPort() string { return join(s.host(), s.port()) }

func join(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// Endpoint is one server behind a Service.
type Endpoint struct {
	// Address is a host and a port.
	Address string
	// Node is where it runs, if that is known.
	Node string
	// External marks the host of an ExternalName Service.
	External bool
}

type endpointKey struct{}

// Dialer opens a connection to an endpoint.
type Dialer func(context.Context, Endpoint) (net.Conn, error)

// Services leads calls to the servers behind Services. It reads their EndpointSlices, so it needs no
// Service proxy on this machine.
type Services struct {
	services client.Typed[*corev1.Service]
	slices   client.Typed[*discoveryv1.EndpointSlice]
	dialer   atomic.Pointer[Dialer]
}

// NewServices returns Services that dial endpoints directly. The client must be a local one.
func NewServices(c client.Interface) *Services {
	s := &Services{services: client.For[*corev1.Service](c), slices: client.For[*discoveryv1.EndpointSlice](c)}
	s.DialWith(DialDirectly)
	return s
}

// DialDirectly is the Dialer for endpoints that this machine has a route to.
func DialDirectly(ctx context.Context, e Endpoint) (net.Conn, error) {
	return (&net.Dialer{Timeout: DefaultTimeout}).DialContext(ctx, "tcp", e.Address)
}

// DialWith replaces the way in which new connections reach endpoints.
func (s *Services) DialWith(dialer Dialer) { s.dialer.Store(&dialer) }

// Dial opens a connection to an endpoint.
func (s *Services) Dial(ctx context.Context, e Endpoint) (net.Conn, error) {
	return (*s.dialer.Load())(ctx, e)
}

func (s *Services) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return s.Dial(ctx, ctx.Value(endpointKey{}).(Endpoint))
}

// PortOf returns the number of a Service's port, given by its number, by its name, or not at all for the first.
func (s *Services) PortOf(key client.Key, port string) (int32, error) {
	service, ok := s.services.Get(key)
	if !ok {
		return 0, apierrors.NewNotFound(corev1.Resource("services"), key.Name)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err == nil {
		return int32(number), nil
	}
	for _, p := range service.Spec.Ports {
		if port == "" || p.Name == port {
			return p.Port, nil
		}
	}
	return 0, apierrors.NewServiceUnavailable(fmt.Sprintf("the Service %s has no port %q", key, port))
}

// Pick returns one of a Service's ready endpoints, at random.
func (s *Services) Pick(ref Service) (Endpoint, error) {
	key := client.Key{Namespace: ref.Namespace, Name: ref.Name}
	service, ok := s.services.Get(key)
	if !ok {
		return Endpoint{}, fmt.Errorf("service %q not found in the namespace %q", ref.Name, ref.Namespace)
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return Endpoint{Address: join(service.Spec.ExternalName, ref.port()), External: true}, nil
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Port == ref.port() && p.Protocol == corev1.ProtocolTCP
	})
	if i < 0 {
		return Endpoint{}, fmt.Errorf("the Service %s has no TCP port %d", key, ref.port())
	}
	ready := s.ready(key, service.Spec.Ports[i].Name)
	if len(ready) == 0 {
		return Endpoint{}, fmt.Errorf("no endpoints available for service %q: none of its pods is ready", ref.Name)
	}
	return ready[rand.N(len(ready))], nil
}

func (s *Services) ready(service client.Key, portName string) (ready []Endpoint) {
	query := client.Query{Namespace: service.Namespace, Labels: labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})}
	for _, slice := range s.slices.List(query) {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil })
		if i < 0 {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) > 0 && ptr.Deref(e.Conditions.Ready, true) {
				ready = append(ready, Endpoint{Address: join(e.Addresses[0], *slice.Ports[i].Port), Node: ptr.Deref(e.NodeName, "")})
			}
		}
	}
	return ready
}
