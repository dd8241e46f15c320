package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/explain/reader"
)

// deletion judges an object that has been asked to go, and is still there.
func (e *exam) deletion(obj client.Object) verdict {
	v := verdict{state: "is being deleted"}
	switch obj := obj.(type) {
	case *corev1.Namespace:
		v.causes = e.emptying(obj)
	case *corev1.Pod:
		if !podstate.Terminal(obj) && obj.Spec.NodeName != "" && ptr.Deref(obj.DeletionGracePeriodSeconds, 0) > 0 {
			v.causes = e.stopping(obj)
		}
	}
	for _, finalizer := range obj.GetFinalizers() {
		v.causes = append(v.causes, e.finalizer(obj, finalizer)...)
	}
	if v.causes == nil {
		v.causes = alone(fault("Deleting", RefOf(obj), "is held by nothing that can be seen").benign(e.recent(*obj.GetDeletionTimestamp())).
			then("If that lasts, see that the cluster's controllers run."))
	}
	return v
}

func (e *exam) stopping(pod *corev1.Pod) []*Cause {
	if causes := e.hostOf(pod); causes != nil {
		return causes
	}
	return alone(podFault("Stopping", pod, "", "has until %s to stop", e.clock(pod.DeletionTimestamp.Time)).benign(e.recent(*pod.DeletionTimestamp)).
		quoting(e.warning(pod, "FailedKillPod", "FailedPreStopHook")).then("Wait. A program that handles SIGTERM stops sooner. Past that time, look at the node %s.", pod.Spec.NodeName))
}

// finalizer returns what one waits for, if that is known, and else names it.
func (e *exam) finalizer(obj client.Object, name string) (causes []*Cause) {
	switch held := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		if name == "kubernetes.io/pvc-protection" {
			causes = inUse(e, held, podstate.Filter(e.usersOf(held), func(p *corev1.Pod) bool { return p.Spec.NodeName != "" }))
		}
	case *corev1.PersistentVolume:
		if ref := held.Spec.ClaimRef; ref != nil && name == "kubernetes.io/pv-protection" {
			if claim, _ := find[*corev1.PersistentVolumeClaim](e, ref.Namespace, ref.Name); claim != nil {
				causes = inUse(e, held, []client.Object{claim})
			}
		}
	}
	switch name {
	case metav1.FinalizerDeleteDependents:
		causes = e.leftOver(obj.GetNamespace(), func(x *index) []client.Object { return x.byOwner[obj.GetUID()] }, nil)
	case "customresourcecleanup.apiextensions.k8s.io":
		causes = e.leftOver("", everything, func(k reader.Kind) bool { return k.Resource.GroupResource().String() == obj.GetName() })
	}
	if causes != nil {
		return causes
	}
	own := !strings.Contains(name, "/") && !strings.Contains(name, ".") || strings.Contains(name, "kubernetes.io/") || strings.HasSuffix(name, ".k8s.io")
	c := fault("Finalizer", RefOf(obj), "is held by the finalizer %s", name).benign(own && e.recent(*obj.GetDeletionTimestamp())).quoting(setterOf(obj, name), e.warning(obj))
	return alone(c.then("See that the controller which owns it runs, and what it logs.").
		then(`If that is gone for good, skip its clean-up: kubectl patch %s --type json -p '[{"op":"remove","path":"/metadata/finalizers/%d"}]'`,
			RefOf(obj).args(), slices.Index(obj.GetFinalizers(), name)))
}

func setterOf(obj client.Object, finalizer string) string {
	for _, entry := range obj.GetManagedFields() {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"v:\"`+finalizer+`\""`) {
			return fmt.Sprintf("It was set by %s.", entry.Manager)
		}
	}
	return ""
}

// inUse explains an object that stays for the sake of its users.
func inUse[T client.Object](e *exam, obj client.Object, users []T) (causes []*Cause) {
	for _, user := range users {
		if user.GetDeletionTimestamp() != nil {
			causes = append(causes, causesOf(e, user)...)
		} else {
			causes = append(causes, fault("InUse", RefOf(obj), "is still used by the %s", RefOf(user)).then("Delete that first: `kubectl delete %s`.", RefOf(user).args()))
		}
	}
	return causes
}

// leftOver returns why some objects, of all kinds or of those that are wanted, have not gone yet.
func (e *exam) leftOver(namespace string, pick func(*index) []client.Object, wanted func(reader.Kind) bool) (causes []*Cause) {
	kinds, err := e.keptKinds()
	e.note(err, "list", "the kinds", "")
	kinds = slices.DeleteFunc(kinds, func(k reader.Kind) bool { return namespace != "" && !k.Namespaced || wanted != nil && !wanted(k) })
	for _, k := range kinds {
		if !e.wide {
			e.reader.Prepare(namespace, k.Resource)
		}
	}
	for _, k := range kinds {
		for _, obj := range pick(e.index(k.Resource, namespace)) {
			if obj.GetDeletionTimestamp() != nil {
				causes = append(causes, causesOf(e, obj)...)
			}
		}
	}
	return causes
}

// emptying explains a namespace that does not go.
func (e *exam) emptying(namespace *corev1.Namespace) []*Cause {
	causes := e.leftOver(namespace.Name, everything, nil)
	for _, c := range namespace.Status.Conditions {
		if c.Status != corev1.ConditionTrue || !strings.HasSuffix(string(c.Type), "Failure") {
			continue
		}
		var behind []*Cause
		if c.Type == corev1.NamespaceDeletionDiscoveryFailure {
			behind = causesOf(e, e.index(apiServices, "").all...)
		}
		if causes = append(causes, behind...); behind == nil {
			causes = append(causes, fault("CannotEmpty", RefOf(namespace), "cannot be emptied").quoting(c.Message).then("Bring back the API or the webhook that this names, or remove it."))
		}
	}
	for _, finalizer := range namespace.Spec.Finalizers {
		if finalizer != corev1.FinalizerKubernetes {
			causes = append(causes, fault("Finalizer", RefOf(namespace), "is held by the finalizer %s in its spec", finalizer).
				then("See that the controller which owns it runs. Only the subresource finalize can remove it."))
		}
	}
	return causes
}

func everything(x *index) []client.Object { return x.all }
