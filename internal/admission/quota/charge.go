package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/proa-run/proa/internal/client"
)

// change is a write as a quota sees it. old is nil in a create.
type change struct {
	resource schema.GroupResource
	obj, old client.Object
}

// limited returns, sorted, the names under which the quota limits the written object. Only what the
// controller has copied into the status is in force.
func (c change) limited(quota *corev1.ResourceQuota) []corev1.ResourceName {
	if !Covers(quota, c.obj) {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(quota.Status.Hard)), func(name corev1.ResourceName) bool {
		consumer, ok := Consumer(name)
		return !ok || consumer != c.resource
	})
}

// cost returns by how much the change raises what the quota limits. What it lowers is given back
// by the controller, once the write is a fact.
func (c change) cost(quota *corev1.ResourceQuota) corev1.ResourceList {
	names := c.limited(quota)
	if len(names) == 0 {
		return nil
	}
	var before corev1.ResourceList
	if c.old != nil && Covers(quota, c.old) {
		before = Usage(c.resource, c.old, time.Time{})
	}
	after, cost := Usage(c.resource, c.obj, time.Time{}), corev1.ResourceList{}
	for _, name := range names {
		more := after[name].DeepCopy()
		if more.Sub(before[name]); more.Sign() > 0 {
			cost[name] = more
		}
	}
	return cost
}

// refusal says why the quota cannot bear a cost, if it cannot. Clients look for its first words.
func refusal(quota *corev1.ResourceQuota, cost corev1.ResourceList) error {
	var short []string
	for _, name := range slices.Sorted(maps.Keys(cost)) {
		used, counted := quota.Status.Used[name]
		if !counted {
			return fmt.Errorf("status unknown for quota: %s has not counted %s yet; try again", quota.Name, name)
		}
		hard, needed := quota.Status.Hard[name], cost[name]
		total := used.DeepCopy()
		if total.Add(needed); total.Cmp(hard) > 0 {
			short = append(short, fmt.Sprintf("%s %s with %s of %s in use", &needed, name, &used, &hard))
		}
	}
	if len(short) > 0 {
		return fmt.Errorf("exceeded quota: %s has no room for %s", quota.Name, strings.Join(short, ", nor for "))
	}
	return nil
}

// unstated refuses a new pod that would slip past a limit on CPU or memory by stating none.
func (c change) unstated(quota *corev1.ResourceQuota) error {
	pod, isPod := c.obj.(*corev1.Pod)
	if !isPod || c.old != nil || resourcehelpers.IsPodLevelResourcesSet(pod) {
		return nil
	}
	var missing []string
	for _, name := range c.limited(quota) {
		bare, isLimit := strings.CutPrefix(string(name), limitsPrefix)
		plain := corev1.ResourceName(strings.TrimPrefix(bare, requestsPrefix))
		if plain != corev1.ResourceCPU && plain != corev1.ResourceMemory {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			stated := container.Resources.Requests
			if isLimit {
				stated = container.Resources.Limits
			}
			if _, ok := stated[plain]; !ok {
				missing = append(missing, fmt.Sprintf("%s for container %q", name, container.Name))
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("failed quota: %s: must specify %s", quota.Name, strings.Join(missing, ", "))
	}
	return nil
}
