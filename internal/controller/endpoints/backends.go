// Package endpoints publishes the addresses behind each Service: as EndpointSlices, as the older
// Endpoints object, and as slices that mirror an Endpoints object which a user wrote.
package endpoints

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/selection"
	"github.com/proa-run/proa/internal/loop"
)

const workers = 4

// backends relates Services and the pods that they select.
type backends struct {
	services  client.Typed[*corev1.Service]
	pods      client.Typed[*corev1.Pod]
	selectors selection.Index
	queue     *loop.Loop[client.Key]
}

func newBackends(ctx context.Context, env *loop.Env, sync func(context.Context, client.Key) error) *backends {
	return &backends{
		services: client.For[*corev1.Service](env.Client),
		pods:     client.For[*corev1.Pod](env.Client),
		queue:    loop.New(ctx, env, sync),
	}
}

// watch queues a Service whenever it changes, or one of its pods does in a way that shows.
func (b *backends) watch(ctx context.Context) error {
	return errors.Join(
		b.services.Watch(ctx, client.Query{}, func(old, cur *corev1.Service) {
			if cur == nil {
				b.selectors.Set(client.KeyOf(old), nil)
				return
			}
			b.selectors.Set(client.KeyOf(cur), selectorOf(cur))
			b.queue.Add(client.KeyOf(cur))
		}),
		b.pods.Watch(ctx, client.Query{}, func(old, cur *corev1.Pod) {
			if old == nil || cur == nil || !sameBackend(old, cur) {
				b.queueServicesOf(old)
				b.queueServicesOf(cur)
			}
		}),
	)
}

func (b *backends) queueServicesOf(pod *corev1.Pod) {
	if pod == nil || !addressable(pod) {
		return
	}
	for _, key := range b.selectors.Selecting(pod) {
		b.queue.Add(key)
	}
}

// of returns a Service and its addressable pods. The Service is nil unless it selects pods.
func (b *backends) of(key client.Key) (*corev1.Service, []*corev1.Pod) {
	service, ok := b.services.Get(key)
	if !ok || selectorOf(service) == nil {
		return nil, nil
	}
	pods := b.pods.List(client.Query{Namespace: key.Namespace, Labels: selectorOf(service)})
	b.queue.Recounting(key, len(pods))
	return service, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !addressable(pod) })
}

// selectorOf returns nil for a Service whose endpoints are not taken from pods.
func selectorOf(service *corev1.Service) labels.Selector {
	if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	return labels.SelectorFromValidatedSet(service.Spec.Selector)
}

func addressable(pod *corev1.Pod) bool {
	return len(pod.Status.PodIPs) > 0 && !podstate.Terminal(pod)
}

// sameBackend compares all that can change in a pod and that an endpoint shows.
func sameBackend(a, b *corev1.Pod) bool {
	return a.UID == b.UID && a.Spec.NodeName == b.Spec.NodeName &&
		podstate.Ready(a) == podstate.Ready(b) && podstate.Terminal(a) == podstate.Terminal(b) &&
		(a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) &&
		slices.Equal(a.Status.PodIPs, b.Status.PodIPs) && maps.Equal(a.Labels, b.Labels)
}

// familyOf returns the empty family for what is no address.
func familyOf(ip string) corev1.IPFamily {
	switch addr, err := netip.ParseAddr(ip); {
	case err != nil:
		return ""
	case addr.Unmap().Is4():
		return corev1.IPv4Protocol
	default:
		return corev1.IPv6Protocol
	}
}

func addressOf(pod *corev1.Pod, family corev1.IPFamily) (string, bool) {
	for _, ip := range pod.Status.PodIPs {
		if familyOf(ip.IP) == family {
			return ip.IP, true
		}
	}
	return "", false
}

// portsOf resolves the Service's ports on one pod. A name that the pod lacks is left out.
func portsOf(service *corev1.Service, pod *corev1.Pod) []corev1.EndpointPort {
	var ports []corev1.EndpointPort
	for _, port := range service.Spec.Ports {
		number, ok := port.TargetPort.IntVal, true
		if port.TargetPort.Type == intstr.String {
			number, ok = namedPort(pod, port.TargetPort.StrVal, port.Protocol)
		}
		if ok {
			ports = append(ports, corev1.EndpointPort{Name: port.Name, Port: number, Protocol: port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func namedPort(pod *corev1.Pod, name string, protocol corev1.Protocol) (int32, bool) {
	find := func(c *corev1.Container) int {
		return slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == name && p.Protocol == protocol })
	}
	for _, c := range pod.Spec.Containers {
		if i := find(&c); i >= 0 {
			return c.Ports[i].ContainerPort, true
		}
	}
	for _, c := range pod.Spec.InitContainers {
		if i := find(&c); i >= 0 && podstate.Sidecar(&c) {
			return c.Ports[i].ContainerPort, true
		}
	}
	return 0, false
}

// hostnameOf returns the name under which the Service's DNS lists the pod, if it has one.
func hostnameOf(service *corev1.Service, pod *corev1.Pod) string {
	if pod.Spec.Subdomain != service.Name {
		return ""
	}
	return pod.Spec.Hostname
}

func referenceTo(pod *corev1.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// labelsOf returns the labels that a Service passes on.
func labelsOf(service *corev1.Service) labels.Set {
	set := labels.Merge(service.Labels, nil)
	delete(set, corev1.IsHeadlessService)
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		set[corev1.IsHeadlessService] = ""
	}
	return set
}

// sliceLabels returns the labels by which a controller knows its slices of a Service.
func sliceLabels(service, manager string) labels.Set {
	return labels.Set{discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: manager}
}

// optional turns the empty string into an absent field.
func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
