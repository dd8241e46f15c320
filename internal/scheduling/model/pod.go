package model

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelpers "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Key names a namespaced object.
type Key = types.NamespacedName

// AnyAddress is the address of a host port that listens on all.
const AnyAddress = "0.0.0.0"

// tokenRequests are what a container without requests weighs in a score, so that such pods spread.
var tokenRequests = corev1.ResourceList{
	corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
	corev1.ResourceMemory: *resource.NewQuantity(200<<20, resource.BinarySI),
}

// Pod is a pod with what the rules ask of it worked out.
type Pod struct {
	Object   *corev1.Pod
	Priority int32
	// Requests includes init containers, sidecars and overhead.
	Requests Resources
	// Weight is Requests with a token amount for each container that asks for no CPU or memory.
	Weight Resources
	Ports  []HostPort
	Terms  []*Term
	// Claims names the PersistentVolumeClaims that the pod uses.
	Claims []string

	node *Node
}

// HostPort is a port of the node that a pod takes.
type HostPort struct {
	Address  string
	Protocol corev1.Protocol
	Port     int32
}

// NewPod works out a pod, which is on no node yet.
func NewPod(obj *corev1.Pod) *Pod {
	p := &Pod{Object: obj, Priority: corehelpers.PodPriority(obj), Terms: termsOf(obj)}
	// While a pod is resized, it holds the larger of what it asks for and what it has.
	options := resourcehelpers.PodResourcesOptions{UseStatusResources: len(obj.Status.ContainerStatuses)+len(obj.Status.InitContainerStatuses) > 0}
	p.Requests = resourcesOf(resourcehelpers.PodRequests(obj, options), MaxAmount+1)
	p.Weight = p.Requests
	if slices.ContainsFunc(obj.Spec.Containers, lacksRequest) || slices.ContainsFunc(obj.Spec.InitContainers, lacksRequest) {
		options.NonMissingContainerRequests = tokenRequests
		p.Weight = resourcesOf(resourcehelpers.PodRequests(obj, options), MaxAmount+1)
	}
	for i := range obj.Spec.InitContainers {
		if c := &obj.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			p.addPorts(c)
		}
	}
	for i := range obj.Spec.Containers {
		p.addPorts(&obj.Spec.Containers[i])
	}
	for i := range obj.Spec.Volumes {
		if v := &obj.Spec.Volumes[i]; v.PersistentVolumeClaim != nil {
			p.Claims = append(p.Claims, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			p.Claims = append(p.Claims, ephemeral.VolumeClaimName(obj, v))
		}
	}
	slices.Sort(p.Claims)
	p.Claims = slices.Compact(p.Claims)
	return p
}

func lacksRequest(c corev1.Container) bool {
	_, cpu := c.Resources.Requests[corev1.ResourceCPU]
	_, memory := c.Resources.Requests[corev1.ResourceMemory]
	return !cpu || !memory
}

func (p *Pod) addPorts(c *corev1.Container) {
	for _, port := range c.Ports {
		if port.HostPort > 0 {
			p.Ports = append(p.Ports, HostPort{cmp.Or(port.HostIP, AnyAddress), cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostPort})
		}
	}
}

// Key returns the pod's namespace and name.
func (p *Pod) Key() Key { return Key{Namespace: p.Object.Namespace, Name: p.Object.Name} }

// Node returns the node that the pod is on, or nil.
func (p *Pod) Node() *Node { return p.node }

// Terminating reports whether the pod is being deleted.
func (p *Pod) Terminating() bool { return p.Object.DeletionTimestamp != nil }

// MayPreempt reports whether the pod's policy lets it take the place of less important ones.
func (p *Pod) MayPreempt() bool {
	policy := p.Object.Spec.PreemptionPolicy
	return policy == nil || *policy != corev1.PreemptNever
}

// Finished reports whether a pod has ended for good, and so takes no room.
func Finished(obj *corev1.Pod) bool {
	return obj.Status.Phase == corev1.PodSucceeded || obj.Status.Phase == corev1.PodFailed
}

// countsLike reports whether every count would stay as it is if obj took the place of the pod's
// object. Most updates of a pod change only its status.
func (p *Pod) countsLike(obj *corev1.Pod) bool {
	old := p.Object
	if old.UID != obj.UID || p.Terminating() != (obj.DeletionTimestamp != nil) || !maps.Equal(old.Labels, obj.Labels) {
		return false
	}
	// The generation rises with any change of the spec, on servers that keep one for pods.
	if obj.Generation != 0 && old.Generation == obj.Generation && !reportsResources(old) && !reportsResources(obj) {
		return true
	}
	next := NewPod(obj)
	return p.Requests.equal(&next.Requests) && p.Weight.equal(&next.Weight)
}

func reportsResources(obj *corev1.Pod) bool {
	reports := func(s corev1.ContainerStatus) bool { return s.Resources != nil || s.AllocatedResources != nil }
	return slices.ContainsFunc(obj.Status.ContainerStatuses, reports) || slices.ContainsFunc(obj.Status.InitContainerStatuses, reports)
}
