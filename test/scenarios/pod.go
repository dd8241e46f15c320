package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

// fate changes a pod's status as its node would.
type fate func(pod *corev1.Pod, now metav1.Time, options map[string]string) error

// playing returns the verb that binds the selected pods and deals them a fate, if one is given.
func playing(fate fate) verb {
	return func(p *player, ctx context.Context, words []string, _ string) error {
		return p.each(ctx, words, func(_ dynamic.ResourceInterface, pod *object, options map[string]string) error {
			return p.deal(ctx, pod, fate, options)
		})
	}
}

func (p *player) deal(ctx context.Context, obj *object, fate fate, options map[string]string) error {
	if err := p.bind(ctx, obj, options["node"]); err != nil || fate == nil {
		return err
	}
	pods := p.typed.CoreV1().Pods(p.namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := pods.Get(ctx, obj.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if pod.UID != obj.GetUID() {
			return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
		}
		now := metav1.NewTime(p.Now())
		if pod.Status.StartTime == nil {
			p.addresses++
			pod.Status.StartTime, pod.Status.PodIP = &now, fmt.Sprintf("10.200.%d.%d", p.addresses/256, p.addresses%256)
		}
		if err := fate(pod, now, options); err != nil {
			return err
		}
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

// daemonNode is where a DaemonSet's pod names its node.
var daemonNode = parsePath("spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchFields[0].values[0]")

// bind puts a pod that has no node on the given one, or the one it asks for, or the scenario's default.
func (p *player) bind(ctx context.Context, pod *object, node string) error {
	if lookUp(pod.Object, parsePath("node")) != "" {
		return nil
	}
	node = cmp.Or(node, lookUp(pod.Object, daemonNode), p.namespace+"-node")
	if !p.knows(node) {
		if err := p.node(ctx, []string{node}, ""); err != nil {
			return err
		}
	}
	return p.typed.CoreV1().Pods(p.namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.GetName(), UID: pod.GetUID()},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{})
}

func becomeReady(pod *corev1.Pod, now metav1.Time, _ map[string]string) error {
	report(pod, corev1.PodRunning, corev1.ConditionTrue, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}}, now)
	return nil
}

func becomeUnready(pod *corev1.Pod, now metav1.Time, _ map[string]string) error {
	report(pod, corev1.PodRunning, corev1.ConditionFalse, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}}, now)
	return nil
}

// exit ends the pod with the option "code", or else with the usual one.
func exit(usual string) fate {
	return func(pod *corev1.Pod, now metav1.Time, options map[string]string) error {
		code, err := strconv.ParseInt(cmp.Or(options["code"], usual), 10, 32)
		phase := corev1.PodFailed
		if code == 0 {
			phase = corev1.PodSucceeded
		}
		report(pod, phase, corev1.ConditionFalse, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), FinishedAt: now}}, now)
		return err
	}
}

func report(pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus, state corev1.ContainerState, now metav1.Time) {
	status := &pod.Status
	status.Phase, status.ContainerStatuses = phase, nil
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state, Ready: ready == corev1.ConditionTrue})
	}
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		condition := corev1.PodCondition{Type: kind, Status: ready, LastTransitionTime: now}
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
		case i < 0:
			status.Conditions = append(status.Conditions, condition)
		case status.Conditions[i].Status != ready:
			status.Conditions[i] = condition
		}
	}
}

// play is a healthy node until an expectation is met: it makes new pods ready, and removes deleted ones.
func (p *player) play(ctx context.Context, words []string, _ string) error {
	if len(words) == 0 || words[0] != "until" {
		return errors.New("want: play until SELECTION")
	}
	goal, err := parseSelection(words[1:])
	if err != nil {
		return err
	}
	return await(ctx, func() error {
		result := p.check(ctx, goal)
		if errors.As(result, &unmet{}) {
			return cmp.Or(p.tendPods(ctx), result)
		}
		return result
	})
}

func (p *player) tendPods(ctx context.Context) error {
	api := p.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(p.namespace)
	pods, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.GetDeletionTimestamp() != nil {
			err = removeNow(ctx, api, pod)
		} else if lookUp(pod.Object, parsePath("phase")) == string(corev1.PodPending) {
			err = p.deal(ctx, pod, becomeReady, nil)
		}
		// A controller may delete a pod at any moment.
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}
