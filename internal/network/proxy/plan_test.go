package proxy

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/network/catalog"
)

func TestPlan(t *testing.T) {
	endpoint := func(addr string, ready, serving, terminating bool) discoveryv1.Endpoint {
		return discoveryv1.Endpoint{
			Addresses:  []string{addr},
			Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating},
		}
	}
	var (
		ready    = endpoint("10.0.0.1", true, true, false)
		starting = endpoint("10.0.0.2", false, false, false)
		draining = endpoint("10.0.0.3", false, true, true)
		dying    = endpoint("10.0.0.4", false, false, true)
		unstated = discoveryv1.Endpoint{Addresses: []string{"10.0.0.5", "10.0.0.6"}}
	)
	slice := func(name string, protocol corev1.Protocol, port int32, endpoints ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
		return &discoveryv1.EndpointSlice{
			AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints,
			Ports: []discoveryv1.EndpointPort{{Name: &name, Protocol: &protocol, Port: &port}},
		}
	}
	web := func(endpoints ...discoveryv1.Endpoint) []*discoveryv1.EndpointSlice {
		return []*discoveryv1.EndpointSlice{slice("web", "TCP", 8080, endpoints...)}
	}
	const frontend = "TCP 10.96.0.9:80"

	for name, tc := range map[string]struct {
		change func(*corev1.Service)
		slices []*discoveryv1.EndpointSlice
		want   map[string]string
	}{
		"only ready endpoints":       {slices: web(dying, draining, starting, ready), want: map[string]string{frontend: "[10.0.0.1:8080]"}},
		"draining as a last resort":  {slices: web(dying, draining, starting), want: map[string]string{frontend: "[10.0.0.3:8080]"}},
		"nothing that serves":        {slices: web(dying, starting)},
		"no conditions mean ready":   {slices: web(unstated), want: map[string]string{frontend: "[10.0.0.5:8080]"}},
		"sorted, and each only once": {slices: append(web(unstated, ready), web(ready)...), want: map[string]string{frontend: "[10.0.0.1:8080 10.0.0.5:8080]"}},
		"ports by name and protocol": {
			slices: append(web(ready), slice("web", "TCP", 9090, unstated), slice("dns", "UDP", 5353, ready), slice("dns", "TCP", 1, ready)),
			want:   map[string]string{frontend: "[10.0.0.1:8080 10.0.0.5:9090]", "UDP 10.96.0.9:53": "[10.0.0.1:5353]"},
		},
		"headless":        {slices: web(ready), change: func(s *corev1.Service) { s.Spec.ClusterIP = "None" }},
		"another proxy's": {slices: web(ready), change: func(s *corev1.Service) { s.Labels[otherProxyLabel] = "mesh" }},
	} {
		t.Run(name, func(t *testing.T) {
			service := &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}},
				Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.9", Ports: []corev1.ServicePort{
					{Name: "web", Protocol: "TCP", Port: 80}, {Name: "dns", Protocol: "UDP", Port: 53},
				}},
			}
			if tc.change != nil {
				tc.change(service)
			}
			got := map[string]string{}
			for _, e := range (Node{}).plan(catalog.Entry{Service: service, Slices: tc.slices}) {
				if len(e.Endpoints) > 0 {
					got[fmt.Sprint(e.Protocol, " ", e.Address)] = fmt.Sprint(e.Endpoints)
				}
			}
			if !maps.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
