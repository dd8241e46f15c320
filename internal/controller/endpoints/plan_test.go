package endpoints

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
)

func newService(targets ...intstr.IntOrString) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"},
		Spec:       corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}},
	}
	for i, target := range targets {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("p", i), TargetPort: target, Protocol: "TCP"})
	}
	return service
}

// newPod returns pod number n, whose port "http" has the given number.
func newPod(n int, http int32, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(n), UID: types.UID(fmt.Sprint(n))},
		Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{
			{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: http, Protocol: "TCP"}}},
		}},
		Status: corev1.PodStatus{
			PodIPs:     []corev1.PodIP{{IP: fmt.Sprintf("10.0.%d.%d", n/256, n%256)}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		},
	}
}

func layoutOf(service *corev1.Service, pods []*corev1.Pod, size int) *layout {
	l := &layout{meta: publisher{manager: sliceManager}.meta(service, "Service", labelsOf(service)), size: size}
	l.addPods(service, pods, func(node string) (string, bool) { return "zone", node == "node" })
	return l
}

// stored plays the server for a plan.
type stored struct {
	byName  map[string]*discoveryv1.EndpointSlice
	created int
}

func (s *stored) all() []*discoveryv1.EndpointSlice {
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *discoveryv1.EndpointSlice) int { return strings.Compare(a.Name, b.Name) })
}

func (s *stored) converge(l *layout) (writes int) {
	c := l.plan(s.all())
	for _, slice := range c.create {
		s.created++
		slice.Name = fmt.Sprint(s.created)
	}
	for _, slice := range slices.Concat(c.create, c.update) {
		s.byName[slice.Name] = slice
	}
	for _, slice := range c.delete {
		delete(s.byName, slice.Name)
	}
	return len(c.create) + len(c.update) + len(c.delete)
}

func TestSlicesListEachPodOnceAndSettleInOnePass(t *testing.T) {
	const size = 3
	service := newService(intstr.FromString("http"))
	rapid.Check(t, func(t *rapid.T) {
		s := stored{byName: map[string]*discoveryv1.EndpointSlice{}}
		for range 6 {
			var pods []*corev1.Pod
			want, got := []string{}, []string{}
			for _, n := range rapid.SliceOfDistinct(rapid.IntRange(1, 14), rapid.ID).Draw(t, "pods") {
				port, ready := rapid.Int32Range(80, 81).Draw(t, "port"), rapid.SampledFrom([]corev1.ConditionStatus{"True", "False"}).Draw(t, "ready")
				pods, want = append(pods, newPod(n, port, ready)), append(want, fmt.Sprintf("10.0.0.%d %d %t", n, port, ready == "True"))
			}
			s.converge(layoutOf(service, pods, size))
			for _, slice := range s.all() {
				if n := len(slice.Endpoints); n > size || n == 0 && len(pods) > 0 {
					t.Fatalf("a slice holds %d endpoints", n)
				}
				for _, e := range slice.Endpoints {
					got = append(got, fmt.Sprintf("%s %d %t", e.Addresses[0], *slice.Ports[0].Port, *e.Conditions.Ready))
				}
			}
			slices.Sort(want)
			slices.Sort(got)
			if !slices.Equal(got, want) || len(pods) == 0 && len(s.byName) != 1 {
				t.Fatalf("%d slices list %v, want %v", len(s.byName), got, want)
			}
			if writes := s.converge(layoutOf(service, pods, size)); writes > 0 {
				t.Fatalf("a second pass made %d writes", writes)
			}
		}
	})
}

func TestOnePodsChangeRewritesOneSlice(t *testing.T) {
	service, s := newService(intstr.FromInt32(80)), stored{byName: map[string]*discoveryv1.EndpointSlice{}}
	var pods []*corev1.Pod
	for n := range 1050 {
		pods = append(pods, newPod(n, 80, "True"))
	}
	s.converge(layoutOf(service, pods, sliceSize))
	for _, change := range []struct {
		name string
		make func()
	}{
		{"turns unready", func() { pods[500] = newPod(500, 80, "False") }},
		{"comes", func() { pods = append(pods, newPod(2000, 80, "True")) }},
		{"is replaced", func() { pods[7] = newPod(2001, 80, "True") }},
		{"goes", func() { pods = pods[1:] }},
	} {
		change.make()
		if writes := s.converge(layoutOf(service, pods, sliceSize)); writes != 1 || len(s.byName) != 11 {
			t.Errorf("a pod %s: %d writes, and %d slices; want 1 and 11", change.name, writes, len(s.byName))
		}
	}
}

func TestEndpointConditions(t *testing.T) {
	for name, c := range map[string]struct {
		ready            corev1.ConditionStatus
		deleted, publish bool
		want             [3]bool // ready, serving, terminating
	}{
		"ready":                {ready: "True", want: [3]bool{true, true, false}},
		"unready":              {ready: "False"},
		"deleted, and serving": {ready: "True", deleted: true, want: [3]bool{false, true, true}},
		"published regardless": {ready: "False", deleted: true, publish: true, want: [3]bool{true, false, true}},
	} {
		service, pod := newService(), newPod(1, 80, c.ready)
		if service.Spec.PublishNotReadyAddresses = c.publish; c.deleted {
			pod.DeletionTimestamp = &metav1.Time{}
		}
		e := endpointOf(service, pod, "10.0.0.1", "").Conditions
		if got := [3]bool{*e.Ready, *e.Serving, *e.Terminating}; got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestEachAddressFamilyHasItsOwnSlices(t *testing.T) {
	service, pod, lost := newService(intstr.FromInt32(80)), newPod(1, 80, "True"), newPod(2, 80, "True")
	service.Spec.IPFamilies = append(service.Spec.IPFamilies, corev1.IPv6Protocol)
	pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: "fd00::1"})
	lost.Spec.NodeName = "missing"
	got := map[discoveryv1.AddressType][]string{}
	for _, slice := range layoutOf(service, []*corev1.Pod{pod, lost}, sliceSize).plan(nil).create {
		for _, e := range slice.Endpoints {
			got[slice.AddressType] = append(got[slice.AddressType], e.Addresses...)
		}
	}
	if diff := cmp.Diff(map[discoveryv1.AddressType][]string{"IPv4": {"10.0.0.1"}, "IPv6": {"fd00::1"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestSubsetsGroupPortsByThePodsThatServeThem(t *testing.T) {
	service := newService(intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("http"), intstr.FromString("absent"))
	var got []string
	for _, subset := range planLegacy(service, []*corev1.Pod{newPod(1, 80, "True"), newPod(2, 81, "False")}, nil).Subsets {
		var ports []int32
		for _, port := range subset.Ports {
			ports = append(ports, port.Port)
		}
		got = append(got, fmt.Sprintf("%v: %d ready, %d not", ports, len(subset.Addresses), len(subset.NotReadyAddresses)))
	}
	if diff := cmp.Diff([]string{"[1 2]: 1 ready, 1 not", "[80]: 1 ready, 0 not", "[81]: 0 ready, 1 not"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFullEndpointsObjectKeepsTheReadyPods(t *testing.T) {
	service, pods := newService(intstr.FromInt32(80)), []*corev1.Pod{newPod(0, 80, "False")}
	for n := range legacyCapacity {
		pods = append(pods, newPod(n+1, 80, "True"))
	}
	full := planLegacy(service, pods, nil)
	if subset := full.Subsets[0]; len(subset.Addresses) != legacyCapacity || len(subset.NotReadyAddresses) != 0 {
		t.Errorf("%d ready and %d unready addresses", len(subset.Addresses), len(subset.NotReadyAddresses))
	}
	if full.Annotations[corev1.EndpointsOverCapacity] != "truncated" || len(planLegacy(service, pods[1:], full).Annotations) > 0 {
		t.Error("the annotation must be there exactly while pods are left out")
	}
}
