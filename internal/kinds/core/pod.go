package core

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// Pod is a group of containers that run together on one node.
func Pod() *kinds.Kind {
	nodeName := func(p *corev1.Pod) string { return p.Spec.NodeName }
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Pod", Plural: "pods",
		ShortNames: []string{"po"}, Categories: []string{"all"}, Namespaced: true,
	}, kinds.Rules[*corev1.Pod]{
		Traits:      kinds.Traits{DeleteReturnsObject: true},
		Default:     defaultPod,
		Prepare:     preparePod,
		Generation:  kinds.SpecChanged[*corev1.Pod],
		Validate:    check.Rule(validatePod),
		Warn:        check.Advice(warnPod),
		GracePeriod: podGracePeriod,
		Status: &kinds.Part[*corev1.Pod]{
			Prepare: preparePodStatus, Validate: check.Rule(validatePodStatus), Warn: check.Advice(warnPodStatus),
		},
		Parts: []kinds.Part[*corev1.Pod]{podEphemeralContainers(), podResize()},
		Fields: map[string]func(*corev1.Pod) string{
			"spec.nodeName":            nodeName,
			"spec.host":                nodeName,
			"spec.hostNetwork":         func(p *corev1.Pod) string { return strconv.FormatBool(p.Spec.HostNetwork) },
			"spec.restartPolicy":       func(p *corev1.Pod) string { return string(p.Spec.RestartPolicy) },
			"spec.schedulerName":       func(p *corev1.Pod) string { return p.Spec.SchedulerName },
			"spec.serviceAccountName":  func(p *corev1.Pod) string { return p.Spec.ServiceAccountName },
			"status.nominatedNodeName": func(p *corev1.Pod) string { return p.Status.NominatedNodeName },
			"status.phase":             func(p *corev1.Pod) string { return string(p.Status.Phase) },
			"status.podIP":             func(p *corev1.Pod) string { return p.Status.PodIP },
			// A selector may name this field, but no pod has a value for it.
			"status.podIPs": func(*corev1.Pod) string { return "" },
		},
		Columns:       podColumns(),
		RowConditions: podRowConditions,
	})
}

func defaultPod(pod *corev1.Pod) {
	podspec.DefaultPod(pod)
	defaultPodStatus(&pod.Status)
}

func preparePod(pod, old *corev1.Pod) {
	if old != nil {
		return
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: podspec.QOSClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now().Rfc3339Copy(),
			Reason: corev1.PodReasonSchedulingGated, Message: "The pod waits until its schedulingGates are removed.",
		}}
	}
	podspec.MergeLabelKeys(pod)
	podspec.AdoptAppArmorAnnotations(pod)
}

func validatePod(root check.Field, pod, old *corev1.Pod) {
	podspec.ValidatePod(root, pod)
	if old != nil {
		validatePodUpdate(root, pod, old)
		return
	}
	at := root.Child("spec")
	podspec.ValidateProfilesAgree(at, pod.Annotations, &pod.Spec)
	podspec.ForbidEphemeralContainers(at, &pod.Spec)
	check.Absent(at.Child("nodeName"), pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0,
		"a pod with schedulingGates cannot be on a node yet")
}

// warnPod skips updates: they come from programs, often, and can change little.
func warnPod(root check.Field, pod, old *corev1.Pod) {
	if old == nil {
		podspec.WarnName(root, pod.Name)
		podspec.Warn(root, &pod.ObjectMeta, &pod.Spec)
	}
}

func podGracePeriod(pod *corev1.Pod, requested *int64) int64 {
	if pod.Spec.NodeName == "" || podEnded(pod) {
		return 0
	}
	seconds := ptr.Deref(requested, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
	if seconds < 0 {
		return 1
	}
	return seconds
}

func podEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// keepAllButPodSpec undoes what a subresource for a part of the spec cannot change outside of it.
func keepAllButPodSpec(pod, old *corev1.Pod) {
	pod.Status = old.Status
	metav1.ResetObjectMetaForStatus(pod, old)
}
