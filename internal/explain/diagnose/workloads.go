package diagnose

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

func readyOf(ready, wanted int32) string {
	return fmt.Sprintf("has %d of %s ready", ready, rules.Plural(wanted, "pod"))
}

// replicas judges what keeps a number of pods running.
func (e *exam) replicas(owner client.Object, wanted, ready int32) verdict {
	pods := podstate.Filter(owned[*corev1.Pod](e, owner), func(p *corev1.Pod) bool { return !podstate.Terminal(p) })
	causes := causesOf(e, pods...)
	// A StatefulSet makes no pod while an earlier one is unwell.
	_, waits := owner.(*appsv1.StatefulSet)
	if int32(len(pods)) < wanted && ready < wanted && (!waits || causes == nil) {
		if refused := e.refusal(owner); refused != nil {
			causes = append(causes, refused...)
		} else if causes == nil {
			causes = e.shortOf(owner)
		}
	}
	return verdict{readyOf(ready, wanted), causes}
}

// shortOf explains pods that are lacking although none was refused.
func (e *exam) shortOf(owner client.Object) []*Cause {
	if !readable[*corev1.Pod](e, owner.GetNamespace()) {
		return alone(fault("Unknown", RefOf(owner), "lacks ready pods, and they cannot be read").then("Ask again with the right to list pods."))
	}
	if failed := podstate.Filter(owned[*corev1.Pod](e, owner), podstate.Terminal); len(failed) > 0 {
		return causesOf(e, failed...)
	}
	return alone(e.idle(owner))
}

func (e *exam) idle(obj client.Object) *Cause {
	return fault("NoController", RefOf(obj), "has not been acted on by its controller").benign(e.recent(obj.GetCreationTimestamp())).
		quoting(e.warning(obj)).then("If that lasts, see that the cluster's controllers run.")
}

func (e *exam) deployment(d *appsv1.Deployment) verdict {
	wanted, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	sets := owned[*appsv1.ReplicaSet](e, d)
	v := verdict{readyOf(status.ReadyReplicas, wanted), causesOf(e, sets...)}
	if status.UpdatedReplicas < status.Replicas {
		v.state += fmt.Sprintf(", and is rolling out with %d updated", status.UpdatedReplicas)
	}
	settled := status.UpdatedReplicas == wanted && status.Replicas == wanted && status.AvailableReplicas == wanted
	switch {
	case v.causes != nil, settled && status.ObservedGeneration >= d.Generation:
	case d.Spec.Paused:
		v.causes = alone(fault("Paused", RefOf(d), "is paused").then("`kubectl rollout resume %s` lets it go on.", RefOf(d).args()))
	case !readable[*appsv1.ReplicaSet](e, d.Namespace):
		v.causes = alone(fault("Unknown", RefOf(d), "is not settled, and its ReplicaSets cannot be read").then("Ask again with the right to list them."))
	case e.refusal(d) != nil:
		v.causes = e.refusal(d)
	case len(sets) == 0:
		v.causes = alone(e.idle(d))
	default:
		v.causes = alone(fault(starting, RefOf(d), "is making progress").benign(true).then("`kubectl rollout status %s` waits for it.", RefOf(d).args()))
	}
	return v
}

func (e *exam) statefulSet(set *appsv1.StatefulSet) verdict {
	v := e.replicas(set, ptr.Deref(set.Spec.Replicas, 1), set.Status.ReadyReplicas)
	if v.causes == nil && set.Status.UpdatedReplicas < set.Status.Replicas {
		if strategy := set.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			v.causes = alone(heldBack(set, "the strategy OnDelete").then("Delete each pod to have it replaced."))
		} else if partition := ptr.Deref(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0); partition > 0 {
			v.causes = alone(heldBack(set, fmt.Sprint("its partition of ", partition)).then("Lower the partition."))
		}
	}
	return v
}

func heldBack(obj client.Object, by string) *Cause {
	return fault("HeldBack", RefOf(obj), "keeps pods of an older template, because of %s", by).benign(true)
}

func (e *exam) daemonSet(set *appsv1.DaemonSet) verdict {
	v := e.replicas(set, set.Status.DesiredNumberScheduled, set.Status.NumberReady)
	switch {
	case v.causes != nil:
	case set.Status.ObservedGeneration == 0:
		v.causes = e.refusal(set)
		if v.causes == nil {
			v.causes = alone(e.idle(set))
		}
	case set.Status.DesiredNumberScheduled == 0:
		c := fault("NoNodes", RefOf(set), "is wanted on no node").benign(true).then("Label the nodes that should run it, or tolerate their taints.")
		if selector := set.Spec.Template.Spec.NodeSelector; len(selector) > 0 {
			c.quoting(fmt.Sprintf("Its nodeSelector is %s.", labels.Set(selector)))
		}
		v.causes = alone(c)
	case set.Status.UpdatedNumberScheduled < set.Status.DesiredNumberScheduled && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		v.causes = alone(heldBack(set, "the strategy OnDelete").then("Delete each pod to have it replaced."))
	}
	return v
}

func (e *exam) autoscaler(scaler *autoscalingv2.HorizontalPodAutoscaler) verdict {
	for _, c := range scaler.Status.Conditions {
		if c.Status == corev1.ConditionFalse && (c.Type == autoscalingv2.AbleToScale || c.Type == autoscalingv2.ScalingActive) {
			return verdict{"cannot scale", alone(fault("CannotScale", RefOf(scaler), "is stuck (%s)", c.Reason).quoting(c.Message).benign(c.Reason == "ScalingDisabled").
				then("See that its target exists, that each container has a request for what is measured, and that `kubectl top pods` works."))}
		}
	}
	return verdict{state: "wants " + rules.Plural(scaler.Status.DesiredReplicas, "replica")}
}
