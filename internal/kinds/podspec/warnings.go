package podspec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// WarnName remarks on the name of a new object, if its pods cannot have it in their host names.
func WarnName(root check.Field, name string) {
	if len(name) > validation.DNS1123LabelMaxLength || strings.Contains(name, ".") {
		root.Child("metadata", "name").Warn("becomes part of host names, which should have at most 63 characters and no dots")
	}
}

// Warn remarks on a valid pod or template: what is deprecated, what is probably a mistake, and
// what proa does not act on.
func Warn(at check.Field, meta *metav1.ObjectMeta, spec *corev1.PodSpec) {
	warnAnnotations(at.Child("metadata", "annotations"), meta.Annotations)
	at = at.Child("spec")
	warnNotActedOn(at, spec)
	warnScheduling(at, spec)
	warnPorts(at, spec)
	warnAddresses(at, spec)
	for at, v := range check.Pointers(at.Child("volumes"), spec.Volumes) {
		volume.Warn(at, v)
	}
	warnBytes(at.Child("overhead"), spec.Overhead)
	for at, c := range containersAt(at, spec) {
		warnBytes(at.Child("resources", "limits"), c.Resources.Limits)
		warnBytes(at.Child("resources", "requests"), c.Resources.Requests)
		warnEnv(at.Child("env"), c.Env)
	}
	secrets := map[string]bool{"": true}
	for at, secret := range check.Items(at.Child("imagePullSecrets"), spec.ImagePullSecrets) {
		if secrets[secret.Name] {
			at.Child("name").Warn("%q is empty or repeated", secret.Name)
		}
		secrets[secret.Name] = true
	}
	if ptr.Deref(spec.TerminationGracePeriodSeconds, 0) < 0 {
		at.Child("terminationGracePeriodSeconds").Warn("a negative period counts as 1 second")
	}
}

// warnNotActedOn lists the fields that proa stores, but that its own nodes cannot honour.
func warnNotActedOn(at check.Field, spec *corev1.PodSpec) {
	warn := func(at check.Field, set bool, feature string) {
		if set {
			at.Warn("proa stores this, but its nodes have no %s", feature)
		}
	}
	warn(at.Child("resourceClaims"), len(spec.ResourceClaims) > 0, "dynamic allocation of devices")
	warn(at.Child("hostUsers"), !ptr.Deref(spec.HostUsers, true), "user namespaces")
	for at, c := range containersAt(at, spec) {
		warn(at.Child("volumeDevices"), len(c.VolumeDevices) > 0, "block volumes")
		for at, variable := range check.Pointers(at.Child("env"), c.Env) {
			warn(at.Child("valueFrom", "fileKeyRef"), variable.ValueFrom != nil && variable.ValueFrom.FileKeyRef != nil, "variables from files")
		}
		for at, rule := range check.Items(at.Child("restartPolicyRules"), c.RestartPolicyRules) {
			warn(at.Child("action"), rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers, "restart of a whole pod")
		}
	}
}

func warnAnnotations(at check.Field, annotations map[string]string) {
	for key := range annotations {
		switch {
		case key == "scheduler.alpha.kubernetes.io/critical-pod":
			at.Key(key).Warn("has no effect; set spec.priorityClassName")
		case key == "security.alpha.kubernetes.io/sysctls", key == "security.alpha.kubernetes.io/unsafe-sysctls":
			at.Key(key).Warn("has no effect; set securityContext.sysctls")
		case key == seccompKey, strings.HasPrefix(key, seccompPrefix):
			at.Key(key).Warn("has no effect; only securityContext.seccompProfile does")
		case strings.HasPrefix(key, appArmorPrefix):
			at.Key(key).Warn("is deprecated; set securityContext.appArmorProfile")
		}
	}
}

func warnBytes(at check.Field, amounts corev1.ResourceList) {
	volume.WarnFractionalBytes(at, amounts, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
}

func warnEnv(at check.Field, variables []corev1.EnvVar) {
	defined := map[string]bool{}
	for at, variable := range check.Pointers(at, variables) {
		// Extending a variable, as in PATH=$(PATH):/opt, is deliberate.
		if defined[variable.Name] && !strings.Contains(variable.Value, "$("+variable.Name+")") {
			at.Warn("replaces the earlier variable %q", variable.Name)
		}
		defined[variable.Name] = true
	}
}

func warnPorts(at check.Field, spec *corev1.PodSpec) {
	names, numbers := map[string]bool{}, map[corev1.ContainerPort]corev1.ContainerPort{}
	for at, c := range containersAt(at, spec) {
		for at, port := range check.Items(at.Child("ports"), c.Ports) {
			if port.HostIP != "" && port.HostPort == 0 {
				at.Warn("hostIP has no effect without a hostPort")
			}
			if names[port.Name] {
				at.Warn("an earlier port is named %q too, and Services will use that one", port.Name)
			}
			names[port.Name] = port.Name != ""
			number := corev1.ContainerPort{ContainerPort: port.ContainerPort, Protocol: port.Protocol}
			if earlier, seen := numbers[number]; seen && overlap(port, earlier) {
				at.Warn("overlaps an earlier entry for port %d/%s", port.ContainerPort, port.Protocol)
			}
			numbers[number] = port
		}
	}
}

// overlap reports whether two entries for one container port fail to publish it in distinct places.
func overlap(a, b corev1.ContainerPort) bool {
	return a.HostPort == 0 || b.HostPort == 0 ||
		a.HostPort == b.HostPort && (a.HostIP == b.HostIP || a.HostIP == "" || b.HostIP == "")
}

func warnAddresses(at check.Field, spec *corev1.PodSpec) {
	aliased := map[string]bool{}
	for at, alias := range check.Items(at.Child("hostAliases"), spec.HostAliases) {
		WarnIP(at.Child("ip"), alias.IP)
		if aliased[alias.IP] {
			at.Child("ip").Warn("%s is listed twice; give it all its names in one item", alias.IP)
		}
		aliased[alias.IP] = true
	}
	if spec.DNSConfig != nil {
		for at, server := range check.Items(at.Child("dnsConfig", "nameservers"), spec.DNSConfig.Nameservers) {
			WarnIP(at, server)
		}
	}
}

// WarnIP remarks on an address that programs may read in different ways.
func WarnIP(at check.Field, address string) {
	if ip := netutils.ParseIPSloppy(address); ip != nil && ip.String() != address {
		at.Warn("programs disagree on what %q means; write %q", address, ip.String())
	}
}

func warnScheduling(at check.Field, spec *corev1.PodSpec) {
	for key := range spec.NodeSelector {
		WarnNodeLabel(at.Child("nodeSelector").Key(key), key)
	}
	if a := NodeAffinity(spec); a != nil {
		at := at.Child("affinity", "nodeAffinity")
		WarnNodeSelector(at.Child(required), a.RequiredDuringSchedulingIgnoredDuringExecution)
		for at, term := range check.Items(at.Child(preferred), a.PreferredDuringSchedulingIgnoredDuringExecution) {
			warnNodeTerm(at.Child("preference"), term.Preference)
		}
	}
	for at, c := range check.Pointers(at.Child("topologySpreadConstraints"), spec.TopologySpreadConstraints) {
		WarnNodeLabel(at.Child("topologyKey"), c.TopologyKey)
		warnNoSelector(at, c.LabelSelector)
	}
	for name, rules := range podRules(spec.Affinity) {
		for at, term := range check.Pointers(at.Child("affinity", name, required), rules.RequiredDuringSchedulingIgnoredDuringExecution) {
			warnNoSelector(at, term.LabelSelector)
		}
		for at, term := range check.Pointers(at.Child("affinity", name, preferred), rules.PreferredDuringSchedulingIgnoredDuringExecution) {
			warnNoSelector(at.Child("podAffinityTerm"), term.PodAffinityTerm.LabelSelector)
		}
	}
}

func warnNoSelector(term check.Field, selector *metav1.LabelSelector) {
	if selector == nil {
		term.Child("labelSelector").Warn("is missing, so no pod matches")
	}
}
