package podspec

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// UnixID checks the number of a user or a group.
func UnixID(at check.Field, id int64) bool { return check.Range(at, id, 0, math.MaxInt32) }

func (v *validator) podSecurity(spec check.Field) {
	at := spec.Child("securityContext")
	if v.spec.HostPID && ptr.Deref(v.spec.ShareProcessNamespace, false) {
		at.Child("shareProcessNamespace").Invalid(true, "a pod with hostPID has no process namespace of its own to share")
	}
	if !ptr.Deref(v.spec.HostUsers, true) {
		ownUsers(spec, v.spec)
	}
	s := v.spec.SecurityContext
	if s == nil {
		return
	}
	check.Optional(at.Child("fsGroup"), s.FSGroup, UnixID)
	check.Optional(at.Child("runAsUser"), s.RunAsUser, UnixID)
	check.Optional(at.Child("runAsGroup"), s.RunAsGroup, UnixID)
	for at, group := range check.Items(at.Child("supplementalGroups"), s.SupplementalGroups) {
		UnixID(at, group)
	}
	check.OptionalEnum(at.Child("supplementalGroupsPolicy"), s.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	check.OptionalEnum(at.Child("fsGroupChangePolicy"), s.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	check.OptionalEnum(at.Child("seLinuxChangePolicy"), s.SELinuxChangePolicy, corev1.SELinuxChangePolicyRecursive)
	v.sysctls(at.Child("sysctls"), s.Sysctls)
	seccomp(at.Child("seccompProfile"), s.SeccompProfile)
	appArmor(at.Child("appArmorProfile"), s.AppArmorProfile)
	windowsOptions(at.Child("windowsOptions"), s.WindowsOptions)
}

// ownUsers checks a pod that has a user namespace of its own.
func ownUsers(at check.Field, spec *corev1.PodSpec) {
	const reason = "cannot be combined with hostUsers: false"
	check.Unset(at, reason, []check.Setting{
		{Name: "hostNetwork", Set: spec.HostNetwork},
		{Name: "HostPID", Set: spec.HostPID},
		{Name: "HostIPC", Set: spec.HostIPC},
	})
	for at, c := range containersAt(at, spec) {
		if len(c.VolumeDevices) > 0 {
			at.Child("volumeDevices").Forbidden(reason)
		}
	}
}

func (v *validator) containerSecurity(at check.Field, s *corev1.SecurityContext) {
	if s == nil {
		return
	}
	check.Optional(at.Child("runAsUser"), s.RunAsUser, UnixID)
	check.Optional(at.Child("runAsGroup"), s.RunAsGroup, UnixID)
	check.OptionalEnum(at.Child("procMount"), s.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(s.ProcMount, "") == corev1.UnmaskedProcMount && ptr.Deref(v.spec.HostUsers, true) {
		at.Child("procMount").Invalid(corev1.UnmaskedProcMount, "is safe only in a user namespace; set hostUsers: false")
	}
	if !ptr.Deref(s.AllowPrivilegeEscalation, true) {
		if ptr.Deref(s.Privileged, false) || s.Capabilities != nil && slices.Contains(s.Capabilities.Add, "CAP_SYS_ADMIN") {
			at.Invalid(s, "allowPrivilegeEscalation cannot be false in a container that is privileged or adds CAP_SYS_ADMIN")
		}
	}
	seccomp(at.Child("seccompProfile"), s.SeccompProfile)
	appArmor(at.Child("appArmorProfile"), s.AppArmorProfile)
	windowsOptions(at.Child("windowsOptions"), s.WindowsOptions)
}

var sysctlName = sync.OnceValue(func() *regexp.Regexp {
	const word = `[a-z0-9]([a-z0-9_-]*[a-z0-9])?`
	return regexp.MustCompile(`^` + word + `([./]` + word + `)*$`)
})

func (v *validator) sysctls(at check.Field, sysctls []corev1.Sysctl) {
	names := check.Seen[string]{}
	for at, s := range check.Items(at, sysctls) {
		at := at.Child("name")
		if !check.Required(at, s.Name) {
			continue
		}
		if len(s.Name) > 253 || !sysctlName().MatchString(s.Name) {
			at.Invalid(s.Name, "must be lower-case words joined by dots or slashes, of at most 253 characters in all")
		} else {
			names.Unique(at, s.Name)
		}
		namespace, _, _ := sysctl.GetNamespace(s.Name)
		if v.spec.HostNetwork && namespace == sysctl.NetNamespace || v.spec.HostIPC && namespace == sysctl.IPCNamespace {
			at.Invalid(s.Name, "would change the node, whose %s namespace the pod shares", namespace)
		}
	}
}

const onlyLocalhost = "applies only to the type Localhost"

func seccomp(at check.Field, p *corev1.SeccompProfile) {
	if p == nil {
		return
	}
	check.RequiredEnum(at.Child("type"), p.Type,
		corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	at = at.Child("localhostProfile")
	if p.Type == corev1.SeccompProfileTypeLocalhost {
		if check.Required(at, p.LocalhostProfile) {
			volume.RelativePath(at, *p.LocalhostProfile)
		}
	} else if p.LocalhostProfile != nil {
		at.Invalid(*p.LocalhostProfile, onlyLocalhost)
	}
}

func appArmor(at check.Field, p *corev1.AppArmorProfile) {
	if p == nil || !check.RequiredEnum(at.Child("type"), p.Type,
		corev1.AppArmorProfileTypeLocalhost, corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined) {
		return
	}
	at, name := at.Child("localhostProfile"), ptr.Deref(p.LocalhostProfile, "")
	if p.Type != corev1.AppArmorProfileTypeLocalhost {
		if p.LocalhostProfile != nil {
			at.Invalid(name, onlyLocalhost)
		}
		return
	}
	check.Required(at, name)
	check.MaxLength(at, name, 4095)
	if strings.TrimSpace(name) != name {
		at.Invalid(name, "cannot start or end with white space")
	}
}
