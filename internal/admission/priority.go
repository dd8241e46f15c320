package admission

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

type priorityClasses struct {
	client.Typed[*schedulingv1.PriorityClass]
}

// priority gives a pod the priority of its class, and keeps to one default class.
func priority(c client.Interface) registry.Plugin {
	classes := priorityClasses{client.For[*schedulingv1.PriorityClass](c)}
	return registry.Plugin{Name: "Priority", Mutate: onWrite(classes.assign), Validate: onWrite(classes.checkDefault)}
}

func (classes priorityClasses) assign(_ context.Context, w *registry.Write, pod *corev1.Pod) error {
	spec := &pod.Spec
	if old, ok := w.Old.(*corev1.Pod); ok {
		spec.Priority = cmp.Or(spec.Priority, old.Spec.Priority)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		return nil
	}
	class := classes.globalDefault()
	if spec.PriorityClassName != "" {
		var ok bool
		if class, ok = classes.Get(client.Key{Name: spec.PriorityClassName}); !ok {
			return forbid(w, "no PriorityClass with name %s was found", spec.PriorityClassName)
		}
	}
	value, policy := class.Value, corev1.PreemptLowerPriority
	if class.PreemptionPolicy != nil {
		policy = *class.PreemptionPolicy
	}
	if spec.Priority != nil && *spec.Priority != value {
		return forbid(w, "spec.priority is %d, but its class gives %d: leave it out, and choose a priorityClassName", *spec.Priority, value)
	}
	if spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != policy {
		return forbid(w, "spec.preemptionPolicy is %s, but its class gives %s: leave it out, and choose a priorityClassName", *spec.PreemptionPolicy, policy)
	}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &value, &policy
	return nil
}

// globalDefault returns the default class, or an empty one. Should a race have left two, the lower wins.
func (classes priorityClasses) globalDefault() *schedulingv1.PriorityClass {
	lowest := &schedulingv1.PriorityClass{}
	for _, class := range classes.List(client.Query{}) {
		if class.GlobalDefault && (!lowest.GlobalDefault || class.Value < lowest.Value) {
			lowest = class
		}
	}
	return lowest
}

func (classes priorityClasses) checkDefault(_ context.Context, w *registry.Write, class *schedulingv1.PriorityClass) error {
	if current := classes.globalDefault(); class.GlobalDefault && current.GlobalDefault && (w.Operation == registry.Create || current.Name != class.Name) {
		return forbid(w, "the PriorityClass %s is the default already, and there can be only one", current.Name)
	}
	return nil
}
