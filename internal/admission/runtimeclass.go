package admission

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

type runtimeClasses struct {
	client.Typed[*nodev1.RuntimeClass]
}

// runtimeClass gives a pod the overhead and the placement of its RuntimeClass.
func runtimeClass(c client.Interface) registry.Plugin {
	classes := runtimeClasses{client.For[*nodev1.RuntimeClass](c)}
	return registry.Plugin{Name: "RuntimeClass", Mutate: onCreate(classes.apply), Validate: onCreate(classes.checkOverhead)}
}

// of returns a copy of a pod's class, or an empty class if it names none.
func (classes runtimeClasses) of(w *registry.Write, pod *corev1.Pod) (*nodev1.RuntimeClass, error) {
	if pod.Spec.RuntimeClassName == nil {
		return &nodev1.RuntimeClass{}, nil
	}
	class, ok := classes.Get(client.Key{Name: *pod.Spec.RuntimeClassName})
	if !ok {
		return nil, forbid(w, "RuntimeClass %q not found", *pod.Spec.RuntimeClassName)
	}
	return class.DeepCopy(), nil
}

func (classes runtimeClasses) apply(ctx context.Context, w *registry.Write, pod *corev1.Pod) error {
	class, err := classes.of(w, pod)
	if err != nil {
		return err
	}
	if class.Overhead != nil {
		if len(pod.Spec.Overhead) == 0 {
			pod.Spec.Overhead = class.Overhead.PodFixed
		}
		if err := classes.checkOverhead(ctx, w, pod); err != nil {
			return err
		}
	}
	if class.Scheduling == nil {
		return nil
	}
	if labels.Conflicts(class.Scheduling.NodeSelector, pod.Spec.NodeSelector) {
		return forbid(w, "spec.nodeSelector contradicts that of the RuntimeClass %s, %v", class.Name, labels.Set(class.Scheduling.NodeSelector))
	}
	if pod.Spec.NodeSelector == nil {
		pod.Spec.NodeSelector = class.Scheduling.NodeSelector
	}
	maps.Copy(pod.Spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return equality.Semantic.DeepEqual(t, toleration) }) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
		}
	}
	return nil
}

func (classes runtimeClasses) checkOverhead(_ context.Context, w *registry.Write, pod *corev1.Pod) error {
	class, err := classes.of(w, pod)
	switch {
	case err != nil:
		return err
	case class.Overhead == nil && pod.Spec.Overhead != nil:
		return forbid(w, "spec.overhead comes only from a RuntimeClass that has one: leave it out")
	case class.Overhead != nil && !equality.Semantic.DeepEqual(class.Overhead.PodFixed, pod.Spec.Overhead):
		return forbid(w, "spec.overhead is not that of the RuntimeClass %s: leave it out", class.Name)
	}
	return nil
}
