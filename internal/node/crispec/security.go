package crispec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

// safeSysctls are those that affect only the pod that sets them.
var safeSysctls = map[string]bool{
	"kernel.shm_rmid_forced":              true,
	"net.ipv4.ip_local_port_range":        true,
	"net.ipv4.ip_local_reserved_ports":    true,
	"net.ipv4.ip_unprivileged_port_start": true,
	"net.ipv4.ping_group_range":           true,
	"net.ipv4.tcp_fin_timeout":            true,
	"net.ipv4.tcp_keepalive_intvl":        true,
	"net.ipv4.tcp_keepalive_probes":       true,
	"net.ipv4.tcp_keepalive_time":         true,
	"net.ipv4.tcp_rmem":                   true,
	"net.ipv4.tcp_syncookies":             true,
	"net.ipv4.tcp_wmem":                   true,
}

// A container that is not privileged must not read the first paths, nor write the second.
var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

func sysctlName(name string) string { return strings.ReplaceAll(name, "/", ".") }

func sysctls(pod *corev1.Pod) map[string]string {
	values := map[string]string{}
	for _, sysctl := range podSecurity(pod).Sysctls {
		values[sysctlName(sysctl.Name)] = sysctl.Value
	}
	return values
}

func podSecurity(pod *corev1.Pod) *corev1.PodSecurityContext {
	return cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
}

func sandboxSecurity(pod *corev1.Pod) *cri.LinuxSandboxSecurityContext {
	security := &cri.LinuxSandboxSecurityContext{
		NamespaceOptions: namespaces(pod),
		SelinuxOptions:   seLinux(podSecurity(pod).SELinuxOptions),
	}
	for m := range lifecycle.Members(pod) {
		security.Privileged = security.Privileged || m.SecurityContext != nil && ptr.Deref(m.SecurityContext.Privileged, false)
	}
	return security
}

func containerSecurity(pod *corev1.Pod, c *corev1.Container, image *cri.Image) (*cri.LinuxContainerSecurityContext, error) {
	shared, own := podSecurity(pod), cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	security := &cri.LinuxContainerSecurityContext{
		NamespaceOptions:   namespaces(pod),
		Privileged:         ptr.Deref(own.Privileged, false),
		ReadonlyRootfs:     ptr.Deref(own.ReadOnlyRootFilesystem, false),
		NoNewPrivs:         !ptr.Deref(own.AllowPrivilegeEscalation, true),
		RunAsUser:          number(cmp.Or(own.RunAsUser, shared.RunAsUser)),
		RunAsGroup:         number(cmp.Or(own.RunAsGroup, shared.RunAsGroup)),
		SupplementalGroups: shared.SupplementalGroups,
		Capabilities:       capabilities(own.Capabilities),
		SelinuxOptions:     seLinux(cmp.Or(own.SELinuxOptions, shared.SELinuxOptions)),
		Seccomp:            profile(corev1.SeccompProfileTypeUnconfined, nil),
	}
	if shared.FSGroup != nil {
		security.SupplementalGroups = slices.Concat([]int64{*shared.FSGroup}, shared.SupplementalGroups)
	}
	if ptr.Deref(shared.SupplementalGroupsPolicy, "") == corev1.SupplementalGroupsPolicyStrict {
		security.SupplementalGroupsPolicy = cri.SupplementalGroupsPolicy_Strict
	}
	if p := cmp.Or(own.SeccompProfile, shared.SeccompProfile); p != nil {
		security.Seccomp = profile(p.Type, p.LocalhostProfile)
	}
	if p := cmp.Or(own.AppArmorProfile, shared.AppArmorProfile); p != nil {
		security.Apparmor = profile(p.Type, p.LocalhostProfile)
	}
	if !security.Privileged {
		security.MaskedPaths, security.ReadonlyPaths = maskedPaths, readOnlyPaths
	}
	if security.RunAsUser == nil {
		useImageUser(security, image)
	}
	if ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false) {
		return security, requireNonRoot(security)
	}
	return security, nil
}

func useImageUser(security *cri.LinuxContainerSecurityContext, image *cri.Image) {
	if image.GetUid() == nil && image.GetUsername() != "" {
		security.RunAsUsername = image.GetUsername()
	} else {
		security.RunAsUser = &cri.Int64Value{Value: image.GetUid().GetValue()}
	}
}

func requireNonRoot(security *cri.LinuxContainerSecurityContext) error {
	if security.RunAsUsername != "" {
		return fmt.Errorf("runAsNonRoot is set, and the image's user %q is a name, which might be root: set runAsUser", security.RunAsUsername)
	}
	if security.RunAsUser.Value == 0 {
		return errors.New("runAsNonRoot is set, and the container would run as root: set runAsUser to another user")
	}
	return nil
}

func namespaces(pod *corev1.Pod) *cri.NamespaceOption {
	options := &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
	if pod.Spec.HostNetwork {
		options.Network = cri.NamespaceMode_NODE
	}
	if pod.Spec.HostIPC {
		options.Ipc = cri.NamespaceMode_NODE
	}
	if pod.Spec.HostPID {
		options.Pid = cri.NamespaceMode_NODE
	} else if ptr.Deref(pod.Spec.ShareProcessNamespace, false) {
		options.Pid = cri.NamespaceMode_POD
	}
	return options
}

func number(n *int64) *cri.Int64Value {
	if n == nil {
		return nil
	}
	return &cri.Int64Value{Value: *n}
}

func capabilities(c *corev1.Capabilities) *cri.Capability {
	if c == nil {
		return nil
	}
	converted := &cri.Capability{}
	for _, name := range c.Add {
		converted.AddCapabilities = append(converted.AddCapabilities, string(name))
	}
	for _, name := range c.Drop {
		converted.DropCapabilities = append(converted.DropCapabilities, string(name))
	}
	return converted
}

func seLinux(o *corev1.SELinuxOptions) *cri.SELinuxOption {
	if o == nil || *o == (corev1.SELinuxOptions{}) {
		return nil
	}
	return &cri.SELinuxOption{User: o.User, Role: o.Role, Type: o.Type, Level: o.Level}
}

// profile converts a seccomp or AppArmor profile. Both APIs spell the types alike.
func profile[T ~string](kind T, localhost *string) *cri.SecurityProfile {
	return &cri.SecurityProfile{
		ProfileType:  cri.SecurityProfile_ProfileType(cri.SecurityProfile_ProfileType_value[string(kind)]),
		LocalhostRef: ptr.Deref(localhost, ""),
	}
}
