package statefulset

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/controller/podcontrol"
)

// newPod returns the pod of one ordinal, with its name, its DNS name and its claims.
func newPod(set *appsv1.StatefulSet, from version, ordinal int) *corev1.Pod {
	pod := podcontrol.New(set, kind, from.template)
	pod.Name = set.Name + "-" + strconv.Itoa(ordinal)
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetRevisionLabel: from.name})
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	var claimed []corev1.Volume
	for _, template := range set.Spec.VolumeClaimTemplates {
		claimed = append(claimed, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(template.Name, pod.Name)},
		}})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == template.Name })
	}
	pod.Spec.Volumes = append(claimed, pod.Spec.Volumes...)
	return withIdentity(pod, ordinal)
}

// Replica returns the pod and the claims that a set would make, counting from its first ordinal.
func Replica(set *appsv1.StatefulSet, i int) (*corev1.Pod, []*corev1.PersistentVolumeClaim) {
	if set.Spec.Ordinals != nil {
		i += int(set.Spec.Ordinals.Start)
	}
	pod := newPod(set, version{name: "new", template: &set.Spec.Template}, i)
	return pod, observed{set: set, claim: func(string) *corev1.PersistentVolumeClaim { return nil }}.missingClaims(pod.Name)
}

// withIdentity returns pod itself if it has the labels that single it out, or else a copy that has.
func withIdentity(pod *corev1.Pod, ordinal int) *corev1.Pod {
	index := strconv.Itoa(ordinal)
	if pod.Labels[appsv1.StatefulSetPodNameLabel] == pod.Name && pod.Labels[appsv1.PodIndexLabel] == index {
		return pod
	}
	pod = pod.DeepCopy()
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: index})
	return pod
}

// ordinalIn returns the ordinal of a pod's name, or -1 if the set would give no pod that name.
func ordinalIn(pod, set string) int {
	digits, ok := strings.CutPrefix(pod, set+"-")
	ordinal, err := strconv.Atoi(digits)
	if !ok || err != nil || ordinal < 0 || strconv.Itoa(ordinal) != digits {
		return -1
	}
	return ordinal
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

func claimName(template, pod string) string { return template + "-" + pod }

// possibleSets returns the name of each set that could have named a claim so. Both the template's
// name and the set's may hold dashes.
func possibleSets(claim string) []string {
	var names []string
	rest := claim[:max(0, strings.LastIndex(claim, "-"))]
	for i, c := range rest {
		if c == '-' {
			names = append(names, rest[i+1:])
		}
	}
	return names
}
