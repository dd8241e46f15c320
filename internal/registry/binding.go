package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/store"
)

var podsResource = corev1.SchemeGroupVersion.WithResource("pods")

func (r *Registry) addPodActions() {
	if r.Endpoint(podsResource, "") == nil {
		return
	}
	binding := kinds.Define(
		kinds.Names{GroupVersion: corev1.SchemeGroupVersion, Kind: "Binding", Plural: "bindings", Namespaced: true},
		kinds.Rules[*corev1.Binding]{Traits: kinds.Traits{Question: true}})
	r.byKind[binding.GroupVersionKind()] = binding
	r.list(r.endpointsOf(binding)[0])
	r.Answer(binding.Resource(), r.bind)
	r.AddAction(podsResource, "binding", binding.GroupVersionKind(), binding.New, r.bind)
	r.AddAction(podsResource, "eviction", policyv1.SchemeGroupVersion.WithKind("Eviction"), func() Object { return &policyv1.Eviction{} }, r.evict)
}

// bind gives a pod its node. It is the one way to set spec.nodeName after creation.
func (r *Registry) bind(ctx context.Context, req *Request, body Object) (runtime.Object, error) {
	binding := body.(*corev1.Binding)
	if err := invalid(binding.GroupVersionKind(), binding.Name, validateBinding(binding)); err != nil {
		return nil, err
	}
	pods := r.Endpoint(podsResource, "")
	_, err := pods.optimistically(ctx, store.KeyOf(binding), func(found state) (Outcome, error) {
		if found.object == nil {
			return Outcome{}, apierrors.NewNotFound(pods.groupResource(), binding.Name)
		}
		pod := copyOf(found.object).(*corev1.Pod)
		if err := whyNotBind(pod, binding); err != nil {
			return Outcome{}, apierrors.NewConflict(schema.GroupResource{Resource: "pods/binding"}, pod.Name, err)
		}
		assign(pod, binding, r.now())
		return pods.save(ctx, pods.newWrite(req, Update, pod, found.object), found, pod)
	})
	return succeeded(), err
}

func validateBinding(binding *corev1.Binding) (wrong field.ErrorList) {
	target := field.NewPath("target")
	if kind := binding.Target.Kind; kind != "" && kind != "Node" {
		wrong = append(wrong, field.NotSupported(target.Child("kind"), kind, []string{"Node", "<empty>"}))
	}
	if name := binding.Target.Name; name == "" {
		wrong = append(wrong, field.Required(target.Child("name"), "name the node"))
	} else {
		for _, reason := range apivalidation.NameIsDNSSubdomain(name, false) {
			wrong = append(wrong, field.Invalid(target.Child("name"), name, reason))
		}
	}
	return append(wrong, apivalidation.ValidateAnnotations(binding.Annotations, field.NewPath("metadata", "annotations"))...)
}

func whyNotBind(pod *corev1.Pod, binding *corev1.Binding) error {
	switch {
	case binding.UID != "" && binding.UID != pod.UID:
		return fmt.Errorf("the binding is for the UID %s, but the pod has %s", binding.UID, pod.UID)
	case binding.ResourceVersion != "" && binding.ResourceVersion != pod.ResourceVersion:
		return errModified
	case pod.DeletionTimestamp != nil:
		return errors.New("the pod is being deleted")
	case pod.Spec.NodeName != "":
		return fmt.Errorf("the pod is already assigned to node %q", pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return errors.New("the pod still has scheduling gates")
	}
	return nil
}

func assign(pod *corev1.Pod, binding *corev1.Binding, now metav1.Time) {
	pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
	if pod.Annotations == nil {
		pod.Annotations = binding.Annotations
	}
	maps.Copy(pod.Annotations, binding.Annotations)
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now}
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == scheduled.Type }); i >= 0 {
		pod.Status.Conditions[i] = scheduled
	} else {
		pod.Status.Conditions = append(pod.Status.Conditions, scheduled)
	}
}
