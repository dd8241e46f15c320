package bootstrap

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/kinds/scheduling"
)

const (
	serviceName = "kubernetes"
	portName    = "https"
)

type endpoints = corev1.Endpoints

func objects(serviceCIDR netip.Prefix, servers []netip.AddrPort) map[slot]client.Object {
	all := map[slot]client.Object{}
	add := func(resource client.Resource, obj client.Object) { all[slot{resource, client.KeyOf(obj)}] = obj }
	v1 := corev1.SchemeGroupVersion
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		add(v1.WithResource("namespaces"), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, class := range scheduling.SystemClasses() {
		add(schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), class)
	}
	add(networkingv1.SchemeGroupVersion.WithResource("servicecidrs"), &networkingv1.ServiceCIDR{
		ObjectMeta: metav1.ObjectMeta{Name: serviceName}, Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{serviceCIDR.String()}},
	})

	named := func(labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: serviceName, Labels: labels}
	}
	port, family := int32(servers[0].Port()), discoveryv1.AddressTypeIPv4
	if servers[0].Addr().Is6() {
		family = discoveryv1.AddressTypeIPv6
	}
	var addresses []corev1.EndpointAddress
	var ready []discoveryv1.Endpoint
	for _, server := range slices.Compact(slices.SortedFunc(slices.Values(servers), netip.AddrPort.Compare)) {
		if address := server.Addr(); server.Port() == servers[0].Port() && address.Is6() == servers[0].Addr().Is6() {
			addresses = append(addresses, corev1.EndpointAddress{IP: address.String()})
			ready = append(ready, discoveryv1.Endpoint{Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
		}
	}
	add(v1.WithResource("services"), &corev1.Service{
		ObjectMeta: named(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec: corev1.ServiceSpec{
			ClusterIP: core.FirstServiceIP(serviceCIDR).String(),
			Ports:     []corev1.ServicePort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port)}},
		},
	})
	add(v1.WithResource("endpoints"), &endpoints{
		ObjectMeta: named(map[string]string{discoveryv1.LabelSkipMirror: "true"}),
		Subsets: []corev1.EndpointSubset{{
			Addresses: addresses,
			Ports:     []corev1.EndpointPort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: port}},
		}},
	})
	add(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), &discoveryv1.EndpointSlice{
		ObjectMeta:  named(map[string]string{discoveryv1.LabelServiceName: serviceName}),
		AddressType: family,
		Endpoints:   ready,
		Ports:       []discoveryv1.EndpointPort{{Name: new(portName), Protocol: new(corev1.ProtocolTCP), Port: &port}},
	})
	return all
}

// mend returns have as it should be and the subresource to write it to, or nil if it is so already.
func mend(have, want client.Object) (_ client.Object, subresource string) {
	mended := have.DeepCopyObject().(client.Object)
	switch mended := mended.(type) {
	case *corev1.Service:
		if mended.Spec.Type == corev1.ServiceTypeClusterIP {
			mended.Spec.Ports = want.(*corev1.Service).Spec.Ports
		}
	case *networkingv1.ServiceCIDR:
		subresource = "status"
		meta.SetStatusCondition(&mended.Status.Conditions, metav1.Condition{
			Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue, Reason: "Allocating", Message: "Services get their addresses from this range.",
		})
	case *corev1.ConfigMap:
		mended.Data = want.(*corev1.ConfigMap).Data
	case *endpoints:
		mended.Subsets = want.(*endpoints).Subsets
	case *discoveryv1.EndpointSlice:
		slice := want.(*discoveryv1.EndpointSlice)
		mended.Endpoints, mended.Ports = slice.Endpoints, slice.Ports
	}
	if equality.Semantic.DeepEqual(mended, have) {
		return nil, ""
	}
	return mended, subresource
}
