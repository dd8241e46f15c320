// Package random makes small clusters in which the scheduler's rules often meet.
package random

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const gpu = "example.com/gpu"

// Namespaces are those that pods are in. Each is meant to have its name as the label "team".
var Namespaces = []string{"red", "blue"}

// Source makes valid objects from a seed.
type Source struct{ *rand.Rand }

// New returns the source of a seed.
func New(seed int) Source { return Source{rand.New(rand.NewPCG(uint64(seed), 5))} }

// OneIn reports true once in n times.
func (s Source) OneIn(n int) bool { return s.IntN(n) == 0 }

// Pick returns one of some choices.
func Pick[T any](s Source, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s Source) quantity(choices ...string) resource.Quantity {
	return resource.MustParse(Pick(s, choices...))
}

// Node returns a node.
func (s Source) Node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	if !s.OneIn(8) {
		node.Labels[corev1.LabelTopologyZone] = Pick(s, "a", "b", "c")
	}
	if s.OneIn(2) {
		node.Labels["disk"] = Pick(s, "ssd", "hdd")
	}
	node.Spec.Unschedulable = s.OneIn(12)
	for _, key := range []string{"spot", "team"} {
		if s.OneIn(5) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: "yes", Effect: Pick(s, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)})
		}
	}
	room := corev1.ResourceList{"cpu": s.quantity("2", "4", "7500m"), "memory": s.quantity("4Gi", "8Gi", "15Gi"), "pods": s.quantity("4", "110", "110"), "ephemeral-storage": s.quantity("10Gi")}
	if s.OneIn(3) {
		room[gpu] = s.quantity("1", "2")
	}
	node.Status.Capacity, node.Status.Allocatable = room, room
	if s.OneIn(3) {
		node.Status.Images = []corev1.ContainerImage{{Names: []string{"large:1"}, SizeBytes: 900 << 20}}
	}
	return node
}

// Service returns a Service, which makes the pods that it selects spread.
func (s Source) Service() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: Pick(s, Namespaces...), Name: "front"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": s.app()}},
	}
}

func (s Source) app() string { return Pick(s, "web", "db", "cache") }

// Pod returns a pod without a node.
func (s Source) Pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: Pick(s, Namespaces...), Name: name, UID: types.UID(fmt.Sprint(s.Uint64())), Labels: map[string]string{"app": s.app(), "tier": Pick(s, "1", "2")},
	}}
	spec := &pod.Spec
	spec.Containers = []corev1.Container{s.container("main")}
	if s.OneIn(6) {
		spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: Pick[int32](s, 80, 81), HostIP: Pick(s, "", "127.0.0.1", "127.0.0.2"), Protocol: corev1.ProtocolTCP}}
	}
	for i := 0; i < 2 && s.OneIn(5); i++ {
		first := s.container(fmt.Sprint("init-", i))
		if s.OneIn(2) {
			first.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		spec.InitContainers = append(spec.InitContainers, first)
	}
	if s.OneIn(3) {
		spec.Tolerations = []corev1.Toleration{{Key: Pick(s, "spot", "team", ""), Operator: corev1.TolerationOpExists}}
	}
	if s.OneIn(6) {
		spec.NodeSelector = map[string]string{"disk": Pick(s, "ssd", "hdd")}
	}
	spec.Affinity = &corev1.Affinity{NodeAffinity: s.nodeAffinity(), PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{}}
	friends, foes := spec.Affinity.PodAffinity, spec.Affinity.PodAntiAffinity
	friends.RequiredDuringSchedulingIgnoredDuringExecution, friends.PreferredDuringSchedulingIgnoredDuringExecution = s.terms()
	foes.RequiredDuringSchedulingIgnoredDuringExecution, foes.PreferredDuringSchedulingIgnoredDuringExecution = s.terms()
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		if s.OneIn(4) {
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, s.spread(key))
		}
	}
	return pod
}

func (s Source) container(name string) corev1.Container {
	c := corev1.Container{Name: name, Image: Pick(s, "small:1", "large:1"), Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}
	if !s.OneIn(5) {
		c.Resources.Requests["cpu"] = s.quantity("100m", "250m", "1", "1500m")
	}
	if !s.OneIn(5) {
		c.Resources.Requests["memory"] = s.quantity("64Mi", "1Gi", "3Gi")
	}
	if s.OneIn(10) {
		c.Resources.Requests["ephemeral-storage"] = s.quantity("6Gi")
	}
	if s.OneIn(12) {
		c.Resources.Requests[gpu] = s.quantity("1")
		c.Resources.Limits = corev1.ResourceList{gpu: c.Resources.Requests[gpu]}
	}
	return c
}

func (s Source) nodeAffinity() *corev1.NodeAffinity {
	term := func() corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{Pick(s,
			corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: Pick(s, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: []string{Pick(s, "a", "b", "c")}},
			corev1.NodeSelectorRequirement{Key: "disk", Operator: Pick(s, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)},
		)}}
	}
	affinity := &corev1.NodeAffinity{}
	if s.OneIn(5) {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term(), term()}}
	}
	for i := 0; i < 2 && s.OneIn(3); i++ {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
			corev1.PreferredSchedulingTerm{Weight: 1 + s.Int32N(100), Preference: term()})
	}
	return affinity
}

func (s Source) selector() *metav1.LabelSelector {
	if s.OneIn(4) {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "app", Operator: Pick(s, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn), Values: []string{s.app(), "other"}},
		}}
	}
	return &metav1.LabelSelector{MatchLabels: Pick(s, map[string]string{"app": s.app()}, map[string]string{"app": s.app(), "tier": "1"})}
}

func (s Source) terms() (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	term := func() corev1.PodAffinityTerm {
		t := corev1.PodAffinityTerm{LabelSelector: s.selector(), TopologyKey: Pick(s, corev1.LabelHostname, corev1.LabelTopologyZone)}
		switch s.IntN(6) {
		case 0:
			t.Namespaces = Namespaces
		case 1:
			t.NamespaceSelector = &metav1.LabelSelector{MatchLabels: Pick(s, nil, map[string]string{"team": "red"})}
		}
		return t
	}
	for i := 0; i < 2 && s.OneIn(6); i++ {
		required = append(required, term())
	}
	for i := 0; i < 2 && s.OneIn(4); i++ {
		preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: 1 + s.Int32N(100), PodAffinityTerm: term()})
	}
	return required, preferred
}

func (s Source) spread(key string) corev1.TopologySpreadConstraint {
	policy := func() *corev1.NodeInclusionPolicy {
		return Pick(s, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore))
	}
	c := corev1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: 1 + s.Int32N(2), WhenUnsatisfiable: Pick(s, corev1.DoNotSchedule, corev1.ScheduleAnyway),
		LabelSelector: s.selector(), NodeAffinityPolicy: policy(), NodeTaintsPolicy: policy(),
	}
	if c.WhenUnsatisfiable == corev1.DoNotSchedule && s.OneIn(4) {
		c.MinDomains = new(int32(4))
	}
	return c
}
