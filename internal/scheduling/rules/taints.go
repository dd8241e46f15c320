package rules

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/proa-run/proa/internal/scheduling/model"
)

func tolerates(tolerations []corev1.Toleration, taint *corev1.Taint) bool {
	return corehelpers.TolerationsTolerateTaint(klog.Logger{}, tolerations, taint, false)
}

func tolerationsShape(rule string, tolerations []corev1.Toleration) model.Shape {
	var key strings.Builder
	for _, t := range tolerations {
		for _, part := range [...]string{t.Key, string(t.Operator), t.Value, string(t.Effect)} {
			key.WriteString(part)
			key.WriteByte('|')
		}
	}
	return model.Shape{Scope: model.NodeOnly, Rule: rule, Key: key.String()}
}

// Cordon keeps pods off nodes that are marked unschedulable.
func Cordon(_ *model.Cluster, p *model.Pod) *Check {
	if tolerates(p.Object.Spec.Tolerations, &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return nil
	}
	return &Check{Shape: model.Shape{Scope: model.NodeOnly, Rule: "cordon"}, Test: func(n *model.Node, why *Reasons) bool {
		return !n.Object.Spec.Unschedulable || why.Add(Reason{Cause: "node(s) were unschedulable", Firm: true, Detail: Says("is cordoned")})
	}}
}

// Taints keeps pods off nodes with a NoSchedule or NoExecute taint that they do not tolerate.
func Taints(_ *model.Cluster, p *model.Pod) *Check {
	tolerations := p.Object.Spec.Tolerations
	return &Check{Shape: tolerationsShape("taints", tolerations), Test: func(n *model.Node, why *Reasons) bool {
		fits := true
		for i := range n.Object.Spec.Taints {
			taint := &n.Object.Spec.Taints[i]
			if taint.Effect == corev1.TaintEffectPreferNoSchedule || tolerates(tolerations, taint) {
				continue
			}
			if why == nil {
				return false
			}
			fits = why.Add(Reason{Cause: "node(s) had untolerated taint {" + taint.Key + ": " + taint.Value + "}", Firm: true, Subject: taint,
				Detail: func() string { return "has the taint " + taint.ToString() }})
		}
		return fits
	}}
}

// SoftTaints prefers the nodes with the fewest PreferNoSchedule taints that the pod does not tolerate.
func SoftTaints(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	tolerations := p.Object.Spec.Tolerations
	c.Gather(tolerationsShape("soft taints", tolerations), nodes, out, func(n *model.Node) (count int32) {
		for i := range n.Object.Spec.Taints {
			taint := &n.Object.Spec.Taints[i]
			count += one(taint.Effect == corev1.TaintEffectPreferNoSchedule && !tolerates(tolerations, taint))
		}
		return count
	})
	toPercent(out)
	for i := range out {
		out[i] = MaxScore - out[i]
	}
	return true
}
