package podspec

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// Seccomp and AppArmor profiles were annotations before they were fields. These are their keys,
// of which the prefixes take a container's name, and their values.
const (
	seccompKey     = "seccomp.security.alpha.kubernetes.io/pod"
	seccompPrefix  = "container.seccomp.security.alpha.kubernetes.io/"
	appArmorPrefix = "container.apparmor.security.beta.kubernetes.io/"

	unconfined     = "unconfined"
	runtimeDefault = "runtime/default"
	dockerDefault  = "docker/default"
	localhost      = "localhost/"

	profileValues = "must be runtime/default, unconfined or localhost/PROFILE"
)

// ValidateAnnotations checks the annotations that mean something on a pod.
func ValidateAnnotations(at check.Field, annotations map[string]string, spec *corev1.PodSpec) {
	var containers map[string]bool
	for key, value := range annotations {
		switch {
		case key == corev1.MirrorPodAnnotationKey && spec.NodeName == "":
			at.Key(key).Invalid(value, "a mirror pod needs spec.nodeName")
		case key == corev1.TolerationsAnnotationKey && value != "":
			tolerationsAnnotation(at, key, value)
		case key == corev1.PodDeletionCost:
			if _, err := strconv.ParseInt(value, 10, 32); err != nil || value[0] == '+' || value[0] == '0' && value != "0" {
				at.Key(key).Invalid(value, "must be a whole number of 32 bits, without a leading plus or zero")
			}
		case key == seccompKey, strings.HasPrefix(key, seccompPrefix):
			seccompAnnotation(at.Child(key), value)
		case strings.HasPrefix(key, appArmorPrefix):
			if containers == nil {
				containers = containerNames(spec)
			}
			appArmorAnnotation(at.Key(key), value, containers[key[len(appArmorPrefix):]])
		}
	}
}

// ValidateAnnotationChanges refuses changes to the annotations that a pod has from its start.
func ValidateAnnotationChanges(at check.Field, annotations, old map[string]string) {
	const reason = "cannot be added, changed or removed once the pod exists"
	fixed := func(key string) bool {
		return key == corev1.MirrorPodAnnotationKey || strings.HasPrefix(key, appArmorPrefix)
	}
	for key, was := range old {
		if value, kept := annotations[key]; fixed(key) && (!kept || value != was) {
			at.Key(key).Forbidden(reason)
		}
	}
	for key := range annotations {
		if _, had := old[key]; !had && fixed(key) {
			at.Key(key).Forbidden(reason)
		}
	}
}

func containerNames(spec *corev1.PodSpec) map[string]bool {
	names := map[string]bool{}
	for c := range allContainers(spec) {
		names[c.Name] = true
	}
	return names
}

func tolerationsAnnotation(annotations check.Field, key, value string) {
	var tolerations []corev1.Toleration
	if err := json.Unmarshal([]byte(value), &tolerations); err != nil {
		annotations.Invalid(key, "must hold a list of tolerations in JSON: %v", err)
		return
	}
	check.Tolerations(annotations.Child(key), tolerations)
}

func seccompAnnotation(at check.Field, value string) {
	if path, local := strings.CutPrefix(value, localhost); local {
		volume.RelativePath(at, path)
	} else if value != runtimeDefault && value != dockerDefault && value != unconfined {
		at.Invalid(value, profileValues)
	}
}

func appArmorAnnotation(at check.Field, value string, containerExists bool) {
	if !containerExists {
		at.Invalid(value, "the pod has no container of this name")
	}
	if value != "" && value != runtimeDefault && value != unconfined && !strings.HasPrefix(value, localhost) {
		at.Invalid(value, profileValues)
	}
}

// ValidateProfilesAgree checks that a profile which is both an annotation and a field is the same.
func ValidateProfilesAgree(at check.Field, annotations map[string]string, spec *corev1.PodSpec) {
	if len(annotations) == 0 {
		return
	}
	seccompAgrees := func(owner check.Field, key string, p *corev1.SeccompProfile) {
		if value, set := annotations[key]; set && p != nil {
			if value == dockerDefault {
				value = runtimeDefault
			}
			profileAgrees(owner.Child("securityContext", "seccompProfile"), value, string(p.Type), p.LocalhostProfile)
		}
	}
	pod := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	seccompAgrees(at, seccompKey, pod.SeccompProfile)
	for at, c := range containersAt(at, spec) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		seccompAgrees(at, seccompPrefix+c.Name, own.SeccompProfile)
		p := cmp.Or(own.AppArmorProfile, pod.AppArmorProfile)
		if value, set := annotations[appArmorPrefix+c.Name]; set && p != nil && !IsWindows(spec) {
			profileAgrees(at.Child("securityContext", "appArmorProfile"), value, string(p.Type), p.LocalhostProfile)
		}
	}
}

func profileAgrees(at check.Field, annotation, profileType string, name *string) {
	const reason = "contradicts the annotation for the same profile"
	annotated, local := strings.CutPrefix(annotation, localhost)
	switch {
	case profileType == "Unconfined" && annotation != unconfined,
		profileType == "RuntimeDefault" && annotation != runtimeDefault,
		profileType == "Localhost" && !local:
		at.Child("type").Forbidden(reason)
	case profileType == "Localhost" && (name == nil || *name != annotated):
		at.Child("localhostProfile").Forbidden(reason)
	}
}

// AdoptAppArmorAnnotations copies a new pod's AppArmor annotations into the fields that nodes read.
func AdoptAppArmorAnnotations(pod *corev1.Pod) {
	if len(pod.Annotations) == 0 || IsWindows(&pod.Spec) {
		return
	}
	inherited := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}).AppArmorProfile
	for c := range allContainers(&pod.Spec) {
		if p := annotatedAppArmor(pod.Annotations[appArmorPrefix+c.Name]); p != nil && !check.Same(p, inherited) {
			check.Default(&c.SecurityContext, corev1.SecurityContext{})
			check.Fill(&c.SecurityContext.AppArmorProfile, p)
		}
	}
}

// annotatedAppArmor returns the profile that an annotation stands for, if the field can hold it.
func annotatedAppArmor(value string) *corev1.AppArmorProfile {
	switch name, local := strings.CutPrefix(value, localhost); {
	case value == unconfined:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	case value == runtimeDefault:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case local:
		p := &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: new(name)}
		if len(check.Run(func(at check.Field) { appArmor(at, p) })) == 0 {
			return p
		}
	}
	return nil
}
