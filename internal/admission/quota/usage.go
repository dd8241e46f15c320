package quota

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelpers "k8s.io/component-helpers/resource"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

const (
	countPrefix    = "count/"
	requestsPrefix = corev1.DefaultResourceRequestsPrefix
	limitsPrefix   = "limits."
	// classInfix follows the name of a storage class, in the name of an amount of that class.
	classInfix = ".storageclass.storage.k8s.io/"
)

var (
	pods     = schema.GroupResource{Resource: "pods"}
	services = schema.GroupResource{Resource: "services"}
	claims   = schema.GroupResource{Resource: "persistentvolumeclaims"}
)

// Consumer returns the resource whose objects use up the amount of one name, such as "requests.cpu".
// It returns false for a name that nothing is charged to.
func Consumer(name corev1.ResourceName) (schema.GroupResource, bool) {
	switch name {
	case corev1.ResourcePods, corev1.ResourceServices, corev1.ResourcePersistentVolumeClaims, corev1.ResourceSecrets,
		corev1.ResourceConfigMaps, corev1.ResourceReplicationControllers, corev1.ResourceQuotas:
		return schema.GroupResource{Resource: string(name)}, true
	case corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return services, true
	case corev1.ResourceRequestsStorage:
		return claims, true
	}
	text := string(name)
	if counted, ok := strings.CutPrefix(text, countPrefix); ok {
		r := schema.ParseGroupResource(counted)
		return r, r.Resource != "events" || r.Group != "" && r.Group != "events.k8s.io"
	}
	if strings.Contains(text, classInfix) {
		return claims, true
	}
	if limited, ok := strings.CutPrefix(text, limitsPrefix); ok {
		return pods, basic(limited)
	}
	requested, prefixed := strings.CutPrefix(text, requestsPrefix)
	return pods, basic(requested) || hugePages(requested) || prefixed && strings.Contains(requested, "/")
}

func basic(name string) bool {
	return name == string(corev1.ResourceCPU) || name == string(corev1.ResourceMemory) || name == string(corev1.ResourceEphemeralStorage)
}

func hugePages(name string) bool { return strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) }

// Usage returns what an object of resource r uses at a time, under every name that a quota may limit.
func Usage(r schema.GroupResource, obj client.Object, now time.Time) corev1.ResourceList {
	used := corev1.ResourceList{corev1.ResourceName(countPrefix + r.String()): count(1)}
	if r.Group == "" {
		used[corev1.ResourceName(r.Resource)] = count(1)
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		addPod(used, obj, now)
	case *corev1.Service:
		addService(used, obj)
	case *corev1.PersistentVolumeClaim:
		addClaim(used, obj)
	}
	return used
}

// Lapse returns when a deleted pod stops being charged although its node has not confirmed its end,
// so that a dead node does not block its replacement. It is the zero time for any other object.
func Lapse(obj client.Object) time.Time {
	pod, ok := obj.(*corev1.Pod)
	if !ok || pod.DeletionTimestamp == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}

func addPod(used corev1.ResourceList, pod *corev1.Pod, now time.Time) {
	lapse := Lapse(pod)
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || !lapse.IsZero() && !now.Before(lapse) {
		delete(used, corev1.ResourcePods)
		return
	}
	// While a pod is being resized, it is charged the larger of its two sizes.
	options := resourcehelpers.PodResourcesOptions{UseStatusResources: true}
	for name, amount := range resourcehelpers.PodRequests(pod, options) {
		used[requestsPrefix+name] = amount
		if basic(string(name)) || hugePages(string(name)) {
			used[name] = amount
		}
	}
	for name, amount := range resourcehelpers.PodLimits(pod, options) {
		used[limitsPrefix+name] = amount
	}
}

func addService(used corev1.ResourceList, service *corev1.Service) {
	balanced := service.Spec.Type == corev1.ServiceTypeLoadBalancer
	if balanced {
		used[corev1.ResourceServicesLoadBalancers] = count(1)
	}
	everyPort := service.Spec.Type == corev1.ServiceTypeNodePort || balanced && ptr.Deref(service.Spec.AllocateLoadBalancerNodePorts, true)
	var nodePorts int64
	for _, port := range service.Spec.Ports {
		if everyPort || port.NodePort != 0 {
			nodePorts++
		}
	}
	used[corev1.ResourceServicesNodePorts] = count(nodePorts)
}

func addClaim(used corev1.ResourceList, claim *corev1.PersistentVolumeClaim) {
	size := claim.Spec.Resources.Requests.Storage().DeepCopy()
	if allocated := claim.Status.AllocatedResources.Storage(); allocated.Cmp(size) > 0 {
		size = allocated.DeepCopy()
	}
	size.RoundUp(0)
	used[corev1.ResourceRequestsStorage] = size
	if class := storagehelpers.GetPersistentVolumeClaimClass(claim); class != "" {
		prefix := corev1.ResourceName(class + classInfix)
		used[prefix+corev1.ResourceRequestsStorage], used[prefix+corev1.ResourcePersistentVolumeClaims] = size, count(1)
	}
}

func count(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

// Add adds amounts to the names that total already has.
func Add(total, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		if sum, ok := total[name]; ok {
			sum = sum.DeepCopy()
			sum.Add(amount)
			total[name] = sum
		}
	}
}
