package podspec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// DefaultTemplate fills in a template, and drops its alpha fields.
func DefaultTemplate(t *corev1.PodTemplateSpec) { defaultSpec(&t.ObjectMeta, &t.Spec) }

// DefaultPod fills in a pod's spec, and drops its alpha fields. A pod gets more defaults than a
// template, where a new default would start a rollout.
func DefaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	defaultSpec(&pod.ObjectMeta, spec)
	check.Default(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			c := &list[i]
			addMissing(&c.Resources.Requests, c.Resources.Limits, func(corev1.ResourceName) bool { return true })
			if spec.HostNetwork {
				for j := range c.Ports {
					check.Fill(&c.Ports[j].HostPort, c.Ports[j].ContainerPort)
				}
			}
		}
	}
	defaultPodResources(pod)
}

func defaultSpec(meta *metav1.ObjectMeta, spec *corev1.PodSpec) {
	// Old nodes would run what these annotations say, unchecked.
	delete(meta.Annotations, "pod.alpha.kubernetes.io/init-containers")
	delete(meta.Annotations, "pod.alpha.kubernetes.io/init-container-statuses")
	delete(meta.Annotations, "pod.beta.kubernetes.io/init-containers")
	delete(meta.Annotations, "pod.beta.kubernetes.io/init-container-statuses")
	spec.SchedulingGroup, spec.EvictionResponders = nil, nil

	check.Fill(&spec.DNSPolicy, corev1.DNSClusterFirst)
	check.Fill(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	check.Fill(&spec.SchedulerName, corev1.DefaultSchedulerName)
	check.Default(&spec.SecurityContext, corev1.PodSecurityContext{})
	check.Default(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	check.Fill(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	check.RoundResources(spec.Overhead)
	if r := spec.Resources; r != nil {
		check.RoundResources(r.Limits, r.Requests)
	}
	for i := range spec.Volumes {
		volume.Default(&spec.Volumes[i])
	}
	for c := range allContainers(spec) {
		defaultContainer(c)
	}
}

func defaultContainer(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = volume.DefaultPullPolicy(c.Image)
	}
	check.Fill(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	check.Fill(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	check.RoundResources(c.Resources.Limits, c.Resources.Requests)
	for i := range c.Ports {
		check.Fill(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for i := range c.VolumeMounts {
		c.VolumeMounts[i].BindMountOptions = nil
	}
	for _, env := range c.Env {
		if from := env.ValueFrom; from != nil {
			volume.DefaultFieldRef(from.FieldRef)
			if from.FileKeyRef != nil {
				check.Default(&from.FileKeyRef.Optional, false)
			}
		}
	}
	defaultProbe(c.LivenessProbe)
	defaultProbe(c.ReadinessProbe)
	defaultProbe(c.StartupProbe)
	defaultLifecycle(c)
}

func defaultLifecycle(c *corev1.Container) {
	l := c.Lifecycle
	if l == nil {
		return
	}
	if l.StopSignal != nil && l.PostStart == nil && l.PreStop == nil {
		c.Lifecycle = nil
	}
	l.StopSignal = nil
	for _, hook := range []*corev1.LifecycleHandler{l.PostStart, l.PreStop} {
		if hook != nil {
			defaultHTTPGet(hook.HTTPGet)
		}
	}
}

func defaultProbe(p *corev1.Probe) {
	if p == nil {
		return
	}
	check.Fill(&p.TimeoutSeconds, 1)
	check.Fill(&p.PeriodSeconds, 10)
	check.Fill(&p.SuccessThreshold, 1)
	check.Fill(&p.FailureThreshold, 3)
	defaultHTTPGet(p.HTTPGet)
	if p.GRPC != nil {
		check.Default(&p.GRPC.Service, "")
		p.GRPC.Mode = nil
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		check.Fill(&get.Path, "/")
		check.Fill(&get.Scheme, corev1.URISchemeHTTP)
		get.Protocol = nil
	}
}
