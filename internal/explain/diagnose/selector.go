package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/screen"
)

// labelled is a pod, or a workload with the labels of its pods.
type labelled struct {
	client.Object
	labels labels.Set
}

func (e *exam) templatesIn(namespace string) (all []labelled) {
	for _, d := range list[*appsv1.Deployment](e, namespace) {
		all = append(all, labelled{d, d.Spec.Template.Labels})
	}
	for _, set := range list[*appsv1.StatefulSet](e, namespace) {
		all = append(all, labelled{set, set.Spec.Template.Labels})
	}
	for _, set := range list[*appsv1.DaemonSet](e, namespace) {
		all = append(all, labelled{set, set.Spec.Template.Labels})
	}
	return all
}

// selectsNothing explains a Service without pods: by a workload that should make them, or by those that it nearly selects.
func (e *exam) selectsNothing(service *corev1.Service) []*Cause {
	wanted := labels.Set(service.Spec.Selector)
	for _, workload := range e.templatesIn(service.Namespace) {
		if !wanted.AsSelectorPreValidated().Matches(workload.labels) {
			continue
		}
		if causes := causesOf(e, workload.Object); causes != nil || e.examine(workload.Object).state == "" {
			return causes
		}
		return alone(fault("NoReplicas", RefOf(workload.Object), "wants no pods").then("Scale it up: `kubectl scale %s --replicas 1`.", RefOf(workload.Object).args()))
	}
	c := fault("Selector", RefOf(service), "selects %s, which no pod has", wanted).then("Change the selector, or the labels in the pods' template.")
	c.deepen = func(c *Cause) { c.quoting(e.nearMiss(service.Namespace, wanted)...) }
	return alone(c)
}

func (e *exam) nearMiss(namespace string, wanted labels.Set) []string {
	everywhere, _ := e.reader.List(e.ctx, resourceOf[*corev1.Pod](), "")
	selector, near := wanted.AsSelectorPreValidated(), e.differences(namespace, wanted)
	for _, pod := range everywhere {
		if pod.GetNamespace() != namespace && selector.Matches(labels.Set(pod.GetLabels())) {
			return append(near, fmt.Sprintf("%s has those labels, but a Service selects only in its own namespace.", RefOf(pod)))
		}
	}
	return near
}

// differences words how the pods that come closest to a selector miss it.
func (e *exam) differences(namespace string, wanted labels.Set) []string {
	candidates := e.templatesIn(namespace)
	for _, pod := range list[*corev1.Pod](e, namespace) {
		if owner := metav1.GetControllerOfNoCopy(pod); podstate.Active(pod) && (owner == nil || !slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet"}, owner.Kind)) {
			candidates = append(candidates, labelled{pod, pod.Labels})
		}
	}
	var best labelled
	var most int
	var misses []string
	for _, candidate := range candidates {
		if score, missed := likeness(wanted, candidate.labels); score > most {
			best, most, misses = candidate, score, missed
		}
	}
	if best.Object == nil {
		return nil
	}
	how := map[bool]string{true: "nearly matches", false: "comes closest"}[most > len(wanted)]
	return []string{fmt.Sprintf("%s %s, but %s.", RefOf(best.Object), how, strings.Join(misses, ", and ")), fmt.Sprintf("Its pods' labels are %s.", best.labels)}
}

// likeness scores labels against a selector's, and words each term that they miss.
func likeness(wanted, has labels.Set) (score int, misses []string) {
	keys := slices.Sorted(maps.Keys(has))
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		value, found := has[key]
		elsewhere := slices.IndexFunc(keys, func(k string) bool { return has[k] == wanted[key] && !wanted.Has(k) })
		switch {
		case found && value == wanted[key]:
			score += 6
			continue
		case found && screen.Closest(wanted[key], []string{value}) != "":
			score += 4
		case elsewhere >= 0:
			score, misses = score+4, append(misses, fmt.Sprintf("has %s=%s, not %s=%[2]s", keys[elsewhere], wanted[key], key))
			continue
		case found:
			score++
		default:
			misses = append(misses, fmt.Sprintf("lacks %s=%s", key, wanted[key]))
			continue
		}
		misses = append(misses, fmt.Sprintf("has %s=%s, not %[1]s=%[3]s", key, value, wanted[key]))
	}
	return score, misses
}
