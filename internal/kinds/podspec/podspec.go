// Package podspec holds what pods and the templates of pods share: their defaults, validation and
// warnings, and the rules and columns of the kinds that keep replicas of a template.
package podspec

import (
	"iter"
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// ValidateTemplate checks a template of pods.
func ValidateTemplate(at check.Field, t *corev1.PodTemplateSpec) {
	// The paths of a template's labels and annotations leave out "metadata".
	check.Labels(at.Child("labels"), t.Labels)
	check.Annotations(at.Child("annotations"), t.Annotations)
	ValidateAnnotations(at.Child("annotations"), t.Annotations, &t.Spec)
	(&validator{spec: &t.Spec}).validate(at.Child("spec"))
	ValidateProfilesAgree(at.Child("spec"), t.Annotations, &t.Spec)
	ForbidEphemeralContainers(at.Child("spec"), &t.Spec)
}

// ForbidEphemeralContainers checks the spec of a pod that does not exist yet.
func ForbidEphemeralContainers(at check.Field, spec *corev1.PodSpec) {
	check.Absent(at.Child("ephemeralContainers"), len(spec.EphemeralContainers) > 0,
		"can only be added to an existing pod, as kubectl debug does")
}

// ValidatePod checks what must hold for a pod's annotations and spec at any time.
func ValidatePod(root check.Field, pod *corev1.Pod) {
	at := root.Child("spec")
	ValidateAnnotations(root.Child("metadata", "annotations"), pod.Annotations, &pod.Spec)
	(&validator{spec: &pod.Spec, pod: &pod.ObjectMeta}).validate(at)
	if pod.Spec.ServiceAccountName == "" {
		forbidTokens(at.Child("volumes"), pod.Spec.Volumes)
	}
}

// validator checks one spec.
type validator struct {
	spec *corev1.PodSpec
	// pod is nil for a template.
	pod *metav1.ObjectMeta
	// volumes and claims are what the containers can refer to.
	volumes volume.Sources
	claims  map[string]bool
}

func (v *validator) validate(at check.Field) {
	spec, podName := v.spec, ""
	if v.pod != nil {
		// Each ephemeral volume repeats the name, so one that is too long anyway is cut short.
		podName = v.pod.Name[:min(len(v.pod.Name), validation.DNS1123SubdomainMaxLength+1)]
	}
	v.volumes = volume.Validate(at.Child("volumes"), spec.Volumes, podName)
	v.resourceClaims(at.Child("resourceClaims"))
	v.containers(at)
	v.podResources(at.Child("resources"))
	v.requirements(at.Child("overhead"), &corev1.ResourceRequirements{Limits: spec.Overhead}, check.ContainerResourceName)
	v.network(at)
	v.podSecurity(at)
	v.operatingSystem(at)
	scheduling(at, spec)

	check.Required(at.Child("terminationGracePeriodSeconds"), spec.TerminationGracePeriodSeconds)
	check.RequiredEnum(at.Child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	check.IfSet(at.Child("serviceAccountName"), spec.ServiceAccountName, check.DNSSubdomain)
	check.Optional(at.Child("runtimeClassName"), spec.RuntimeClassName, check.DNSSubdomain)
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil {
		check.Range(at.Child("activeDeadlineSeconds"), *deadline, 1, math.MaxInt32)
	}
	for at, gate := range check.Items(at.Child("readinessGates"), spec.ReadinessGates) {
		check.QualifiedName(at.Child("conditionType"), gate.ConditionType)
	}
}

func forbidTokens(at check.Field, volumes []corev1.Volume) {
	for at, v := range check.Pointers(at, volumes) {
		if v.Projected == nil {
			continue
		}
		for at, source := range check.Pointers(at.Child("projected", "sources"), v.Projected.Sources) {
			if source.ServiceAccountToken != nil {
				at.Child("serviceAccountToken").Forbidden("a token needs spec.serviceAccountName")
			}
		}
	}
}

// IsSidecar reports whether an init container keeps running beside the others.
func IsSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// IsWindows reports whether a pod asks for Windows.
func IsWindows(spec *corev1.PodSpec) bool { return spec.OS != nil && spec.OS.Name == corev1.Windows }

// IsMirror reports whether a pod only shows one that a node runs from a file.
func IsMirror(annotations map[string]string) bool {
	_, mirror := annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// allContainers yields the init, the regular and the ephemeral containers.
func allContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		visit(spec, func(_ string, _ int, c *corev1.Container) bool { return yield(c) })
	}
}

// containersAt is [allContainers] with their places below the spec.
func containersAt(at check.Field, spec *corev1.PodSpec) iter.Seq2[check.Field, *corev1.Container] {
	return func(yield func(check.Field, *corev1.Container) bool) {
		visit(spec, func(list string, i int, c *corev1.Container) bool { return yield(at.Child(list).Index(i), c) })
	}
}

func visit(spec *corev1.PodSpec, more func(list string, i int, c *corev1.Container) bool) {
	for i := range spec.InitContainers {
		if !more("initContainers", i, &spec.InitContainers[i]) {
			return
		}
	}
	for i := range spec.Containers {
		if !more("containers", i, &spec.Containers[i]) {
			return
		}
	}
	for i := range spec.EphemeralContainers {
		if !more("ephemeralContainers", i, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
			return
		}
	}
}
