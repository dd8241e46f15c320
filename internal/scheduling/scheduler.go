// Package scheduling gives pods their nodes: filter, score, take the best, break ties at random.
package scheduling

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// Start schedules the pods that name the default scheduler, one at a time.
func Start(ctx context.Context, env *loop.Env) error {
	pods, nodes := client.For[*corev1.Pod](env.Client), client.For[*corev1.Node](env.Client)
	work := loop.New(ctx, env, func(ctx context.Context, key client.Key) error {
		pod, ok := pods.Get(key)
		if !ok || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 || pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
			return nil
		}
		var best string
		var reasons []string
		bestScore := -1.0
		for _, node := range nodes.List(client.Query{}) {
			score, why := weigh(pod, node, pods.List(client.OnNode(node.Name)))
			if why != "" {
				reasons = append(reasons, why)
			} else if score += rand.Float64() / 2; score > bestScore {
				best, bestScore = node.Name, score
			}
		}
		if best != "" {
			err := pods.Post(ctx, "binding", &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Name: best}})
			if err == nil {
				env.Record(ctx, pod, loop.Event{Reason: "Scheduled", Message: fmt.Sprintf("Successfully assigned %s to %s", key, best)})
			}
			return err
		}
		slices.Sort(reasons)
		message := fmt.Sprintf("0/%d nodes are available: %s", len(reasons), strings.Join(slices.Compact(reasons), ", "))
		if len(pod.Status.Conditions) == 1 && pod.Status.Conditions[0].Message == message {
			return nil
		}
		env.Record(ctx, pod, loop.Event{Warning: true, Reason: "FailedScheduling", Message: message})
		pod = pod.DeepCopy()
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message, LastTransitionTime: metav1.NewTime(env.Clock.Now())}}
		_, err := pods.UpdateStatus(ctx, pod)
		return err
	})
	retry := func() {
		for _, pod := range pods.List(client.OnNode("")) {
			work.Add(client.KeyOf(pod))
		}
	}
	work.Start(ctx, 1)
	if err := nodes.Watch(ctx, client.Query{}, func(_, _ *corev1.Node) { retry() }); err != nil {
		return err
	}
	return pods.Watch(ctx, client.Query{}, func(_, cur *corev1.Pod) {
		if cur == nil || finished(cur) {
			retry()
		} else if cur.Spec.NodeName == "" {
			work.Add(client.KeyOf(cur))
		}
	})
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// weigh returns a node's score for a pod, or why the pod cannot go there.
func weigh(pod *corev1.Pod, node *corev1.Node, residents []*corev1.Pod) (float64, string) {
	taints := slices.Clone(node.Spec.Taints)
	if node.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := corehelpers.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Spec.Tolerations, repels, false); found {
		return 0, "untolerated taint " + taint.ToString()
	}
	if ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !ok {
		return 0, "the node selector or affinity does not match"
	}
	residents = slices.DeleteFunc(residents, finished)
	room := node.Status.Allocatable.Pods().Value() - int64(len(residents))
	if room < 1 {
		return 0, "too many pods"
	}
	for name, need := range resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}) {
		free := node.Status.Allocatable[name].DeepCopy()
		for _, resident := range residents {
			free.Sub(resourcehelpers.PodRequests(resident, resourcehelpers.PodResourcesOptions{})[name])
		}
		if need.Cmp(free) > 0 {
			return 0, fmt.Sprintf("needs %s %s, %s free", &need, name, &free)
		}
	}
	return float64(room), ""
}
