package daemonset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/podstate"
)

// daemon is one version of a DaemonSet, made ready to be held against many nodes.
type daemon struct {
	set  *appsv1.DaemonSet
	hash string
	// template is the set's, with the labels and tolerations that every daemon pod gets.
	template *corev1.PodTemplateSpec
	affinity nodeaffinity.RequiredNodeAffinity
}

func newDaemon(ds *appsv1.DaemonSet, hash string) *daemon {
	template := ds.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{hashLabel: hash})
	if generation, ok := ds.Annotations[appsv1.DeprecatedTemplateGeneration]; ok {
		template.Labels["pod-template-generation"] = generation
	}
	spec := &template.Spec
	// A daemon is part of its node: it stays when the node is in trouble, and may be the cure.
	tolerate(spec, corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(spec, corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(spec, corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return &daemon{set: ds, hash: hash, template: template, affinity: nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)}
}

func tolerate(spec *corev1.PodSpec, effect corev1.TaintEffect, keys ...string) {
	for _, key := range keys {
		forever := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
		spec.Tolerations = append(slices.DeleteFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&forever) }), forever)
	}
}

func (d *daemon) is(ds *appsv1.DaemonSet, hash string) bool {
	return d.set.UID == ds.UID && d.set.Generation == ds.Generation && d.hash == hash
}

// suits reports whether a node should get a pod, and whether it may keep one that it has.
func (d *daemon) suits(node *corev1.Node) (wanted, tolerated bool) {
	spec := &d.template.Spec
	// A term that does not parse matches no node.
	if matches, _ := d.affinity.Match(node); !matches || spec.NodeName != "" && spec.NodeName != node.Name {
		return false, false
	}
	wanted = true
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || scheduling.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &taint, false) {
			continue
		}
		if taint.Effect == corev1.TaintEffectNoExecute {
			return false, false
		}
		wanted = false
	}
	return wanted, true
}

// newPod returns a pod that can run on one node only. The scheduler still binds it, and so
// checks that it fits and may preempt for it.
func (d *daemon) newPod(node string) *corev1.Pod {
	pod := podcontrol.New(d.set, kind, d.template)
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	pod.Spec.Affinity.NodeAffinity = cmp.Or(pod.Spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
	return pod
}

// PodFor returns the pod that a DaemonSet would make for a node, or nil.
func PodFor(ds *appsv1.DaemonSet, node *corev1.Node) *corev1.Pod {
	d := newDaemon(ds, "new")
	if wanted, _ := d.suits(node); !wanted {
		return nil
	}
	return d.newPod(node.Name)
}

// nodeOf returns the node that a pod is bound to or meant for, or "".
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func (d *daemon) updated(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == d.hash }

func (d *daemon) available(pod *corev1.Pod, now time.Time) bool {
	return podstate.Available(pod, d.set.Spec.MinReadySeconds, now)
}

func (d *daemon) rolls() bool {
	strategy := d.set.Spec.UpdateStrategy
	return strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && strategy.RollingUpdate != nil
}

func (d *daemon) surges() bool {
	return d.rolls() && share(d.set.Spec.UpdateStrategy.RollingUpdate.MaxSurge, 1) > 0
}

// limit returns on how many of the desired nodes a rolling update may be under way.
func (d *daemon) limit(desired int32) int32 {
	limits := d.set.Spec.UpdateStrategy.RollingUpdate
	if d.surges() {
		return max(1, share(limits.MaxSurge, desired))
	}
	return max(1, share(limits.MaxUnavailable, desired))
}

func share(amount *intstr.IntOrString, of int32) int32 {
	// Validation lets only numbers and percentages through, and an amount that is not set is 0.
	n, _ := intstr.GetScaledValueFromIntOrPercent(amount, int(of), true)
	return int32(n)
}
