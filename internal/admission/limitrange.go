package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

const limitRangerAnnotation = "kubernetes.io/limit-ranger"

// limitRanger applies a namespace's LimitRanges to its pods and claims.
func limitRanger(c client.Interface) registry.Plugin {
	ranges := client.For[*corev1.LimitRange](c)
	limitsFor := func(w *registry.Write) (limits []corev1.LimitRangeItem) {
		_, isPod := w.Object.(*corev1.Pod)
		_, isClaim := w.Object.(*corev1.PersistentVolumeClaim)
		applies := isPod && (w.Operation == registry.Create || w.Subresource == "resize") || isClaim && w.Subresource == ""
		if !applies || w.Old != nil && w.Old.GetDeletionTimestamp() != nil {
			return nil
		}
		for _, r := range ranges.List(client.Query{Namespace: w.Namespace}) {
			limits = append(limits, r.Spec.Limits...)
		}
		return limits
	}
	return registry.Plugin{
		Name: "LimitRanger",
		Mutate: func(_ context.Context, w *registry.Write) error {
			if pod, ok := w.Object.(*corev1.Pod); ok {
				setDefaultResources(pod, limitsFor(w))
			}
			return nil
		},
		Validate: func(_ context.Context, w *registry.Write) error {
			var breaches []string
			for _, limit := range limitsFor(w) {
				for _, used := range measured(w.Object, limit.Type) {
					breaches = append(breaches, breachesOf(limit, used)...)
				}
			}
			if len(breaches) > 0 {
				return forbid(w, "%s", strings.Join(slices.Compact(breaches), "; "))
			}
			return nil
		},
	}
}

// setDefaultResources fills in what containers leave out, and notes that on the pod as upstream does.
func setDefaultResources(pod *corev1.Pod, limits []corev1.LimitRangeItem) {
	var notes []string
	for _, limit := range limits {
		if limit.Type != corev1.LimitTypeContainer {
			continue
		}
		fillAll := func(containers []corev1.Container, noun string) {
			for i := range containers {
				c := &containers[i]
				if set := fill(&c.Resources.Requests, limit.DefaultRequest); set != "" {
					notes = append(notes, fmt.Sprintf("%s request for %s %s", set, noun, c.Name))
				}
				if set := fill(&c.Resources.Limits, limit.Default); set != "" {
					notes = append(notes, fmt.Sprintf("%s limit for %s %s", set, noun, c.Name))
				}
			}
		}
		fillAll(pod.Spec.Containers, "container")
		fillAll(pod.Spec.InitContainers, "init container")
	}
	if len(notes) == 0 {
		return
	}
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	pod.Annotations[limitRangerAnnotation] = "LimitRanger plugin set: " + strings.Join(notes, "; ")
}

// fill adds the defaults that a list lacks, and returns their names.
func fill(list *corev1.ResourceList, defaults corev1.ResourceList) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if _, stated := (*list)[name]; stated {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name], names = defaults[name].DeepCopy(), append(names, string(name))
	}
	return strings.Join(names, ", ")
}

// measured returns the amounts in obj that a type of limit bounds.
func measured(obj registry.Object, of corev1.LimitType) (amounts []corev1.ResourceRequirements) {
	pod, isPod := obj.(*corev1.Pod)
	switch claim, isClaim := obj.(*corev1.PersistentVolumeClaim); {
	case isClaim && of == corev1.LimitTypePersistentVolumeClaim:
		// A claim's request is also the most that it takes.
		return []corev1.ResourceRequirements{{Requests: claim.Spec.Resources.Requests, Limits: claim.Spec.Resources.Requests}}
	case isPod && of == corev1.LimitTypePod:
		options := resourcehelpers.PodResourcesOptions{ExcludeOverhead: true}
		return []corev1.ResourceRequirements{{Requests: resourcehelpers.PodRequests(pod, options), Limits: resourcehelpers.PodLimits(pod, options)}}
	case isPod && of == corev1.LimitTypeContainer:
		eachContainer(&pod.Spec, func(c *corev1.Container) { amounts = append(amounts, c.Resources) })
	}
	return amounts
}

func breachesOf(limit corev1.LimitRangeItem, used corev1.ResourceRequirements) (breaches []string) {
	check := func(rule string, bounds corev1.ResourceList, breach func(bound resource.Quantity, request, limit *resource.Quantity) string) {
		for _, name := range slices.Sorted(maps.Keys(bounds)) {
			bound := bounds[name]
			if how := breach(bound, amount(used.Requests, name), amount(used.Limits, name)); how != "" {
				breaches = append(breaches, fmt.Sprintf(rule+" per %s is %s, but %s", name, limit.Type, &bound, how))
			}
		}
	}
	check("minimum %s usage", limit.Min, belowMinimum)
	check("maximum %s usage", limit.Max, aboveMaximum)
	check("maximum %s limit to request ratio", limit.MaxLimitRequestRatio, aboveRatio)
	return breaches
}

func amount(list corev1.ResourceList, name corev1.ResourceName) *resource.Quantity {
	if quantity, ok := list[name]; ok {
		return &quantity
	}
	return nil
}

func belowMinimum(least resource.Quantity, request, limit *resource.Quantity) string {
	switch {
	case request == nil:
		return "there is no request"
	case request.Cmp(least) < 0:
		return "request is " + request.String()
	case limit != nil && limit.Cmp(least) < 0:
		return "limit is " + limit.String()
	}
	return ""
}

func aboveMaximum(most resource.Quantity, request, limit *resource.Quantity) string {
	switch {
	case limit == nil:
		return "there is no limit"
	case limit.Cmp(most) > 0:
		return "limit is " + limit.String()
	case request != nil && request.Cmp(most) > 0:
		return "request is " + request.String()
	}
	return ""
}

func aboveRatio(most resource.Quantity, request, limit *resource.Quantity) string {
	if request == nil || limit == nil || request.IsZero() || limit.IsZero() {
		return "a request and a limit are not both given"
	}
	// Division in floating point may be off in the last place, which must not refuse an exact fit.
	const rounding = 1e-9
	if ratio := limit.AsApproximateFloat64() / request.AsApproximateFloat64(); ratio > most.AsApproximateFloat64()+rounding {
		return fmt.Sprintf("the ratio is %.3g", ratio)
	}
	return ""
}
