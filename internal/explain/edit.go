package explain

import (
	"fmt"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// edit is copies of a pod and a node, from which obstacles are removed.
type edit struct {
	pod  *corev1.Pod
	node *corev1.Node
}

// remove changes what one reason objects to, and words the change. It returns "" if it knows none.
func (e edit) remove(reason rules.Reason, n *model.Node) string {
	spec := &e.pod.Spec
	switch subject := reason.Subject.(type) {
	case corev1.ResourceName:
		return e.lower(subject, n)
	case *corev1.Taint:
		if subject.Key == corev1.TaintNodeUnschedulable {
			return e.uncordon()
		}
		if ofCondition(*subject) {
			e.node.Spec.Taints = slices.DeleteFunc(e.node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == subject.Key })
			return fmt.Sprintf("repair %s, which has the taint %s", n.Name, subject.Key)
		}
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: subject.Key, Value: subject.Value, Effect: subject.Effect})
		return "tolerate the taint " + subject.ToString()
	case rules.Selected:
		if _, labelled := e.node.Labels[subject.Key]; labelled {
			delete(spec.NodeSelector, subject.Key)
			return fmt.Sprintf("remove %s from the nodeSelector", subject.Key)
		}
		if e.node.Labels == nil {
			e.node.Labels = map[string]string{}
		}
		e.node.Labels[subject.Key] = subject.Value
		return fmt.Sprintf("label %s with %s=%s", n.Name, subject.Key, subject.Value)
	case *corev1.NodeSelector:
		spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		return "make the required node affinity a preferred one"
	case model.HostPort:
		for _, c := range e.containers() {
			c.Ports = slices.DeleteFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort == subject.Port })
		}
		return fmt.Sprintf("do without the host port %d", subject.Port)
	case *model.Term:
		return e.relax(subject)
	case *corev1.TopologySpreadConstraint:
		return e.loosen(subject, int32(reason.Gap))
	}
	if reason.Plugin == "NodeUnschedulable" {
		return e.uncordon()
	}
	return ""
}

func (e edit) uncordon() string {
	e.node.Spec.Unschedulable = false
	e.node.Spec.Taints = slices.DeleteFunc(e.node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
	return "uncordon " + e.node.Name
}

func (e edit) containers() (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{e.pod.Spec.InitContainers, e.pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// lower scales every request for a resource down, so that the pod asks for what the node has free.
func (e edit) lower(name corev1.ResourceName, n *model.Node) string {
	scale, overhead := resource.Scale(0), e.pod.Spec.Overhead[name]
	if name == corev1.ResourceCPU {
		scale = resource.Milli
	}
	wanted, free, fixed := model.NewPod(e.pod).Requests.Get(name), n.Allocatable.Get(name)-n.Requested.Get(name), overhead.ScaledValue(scale)
	if name == corev1.ResourcePods || free <= fixed || wanted <= free {
		return ""
	}
	var lists []corev1.ResourceList
	for _, c := range e.containers() {
		lists = append(lists, c.Resources.Requests)
	}
	if whole := e.pod.Spec.Resources; whole != nil {
		lists = append(lists, whole.Requests)
	}
	for _, list := range lists {
		if request, ok := list[name]; ok {
			share := new(big.Int).Mul(big.NewInt(request.ScaledValue(scale)), big.NewInt(free-fixed))
			list[name] = *resource.NewScaledQuantity(share.Div(share, big.NewInt(wanted-fixed)).Int64(), scale)
		}
	}
	return fmt.Sprintf("lower the pod's %s request from %s to %s", rules.ResourceName(name), rules.Amount(name, wanted), rules.Amount(name, free))
}

// relax drops a required term, which filters as if it were preferred.
func (e edit) relax(term *model.Term) string {
	same := func(t corev1.PodAffinityTerm) bool {
		return t.TopologyKey == term.TopologyKey && model.SelectorText(model.Selector(t.LabelSelector)) == model.SelectorText(term.Matcher.Selector)
	}
	var required *[]corev1.PodAffinityTerm
	word := "affinity"
	if affinity := e.pod.Spec.Affinity; term.Kind == model.RequiredAffinity {
		required = &affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	} else {
		required, word = &affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, "anti-affinity"
	}
	*required = slices.DeleteFunc(*required, same)
	return fmt.Sprintf("make the required %s to %s by %s a preferred one", word, model.SelectorText(term.Matcher.Selector), term.TopologyKey)
}

// loosen raises a constraint's maxSkew by gap or, if that is not the trouble, makes it a wish.
func (e edit) loosen(failed *corev1.TopologySpreadConstraint, gap int32) string {
	for i := range e.pod.Spec.TopologySpreadConstraints {
		switch c := &e.pod.Spec.TopologySpreadConstraints[i]; {
		case c.TopologyKey != failed.TopologyKey || c.WhenUnsatisfiable != corev1.DoNotSchedule:
		case gap > 0:
			c.MaxSkew += gap
			return fmt.Sprintf("raise maxSkew for %s to %d", c.TopologyKey, c.MaxSkew)
		default:
			c.WhenUnsatisfiable = corev1.ScheduleAnyway
			return fmt.Sprintf("make the spread by %s ScheduleAnyway", c.TopologyKey)
		}
	}
	return ""
}
