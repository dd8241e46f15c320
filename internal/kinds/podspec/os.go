package podspec

import (
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

func (v *validator) operatingSystem(at check.Field) {
	hostProcesses(at, v.spec)
	os := v.spec.OS
	if os == nil || !check.Required(at.Child("os", "name"), os.Name) || !check.Enum(at.Child("os"), os.Name, corev1.Linux, corev1.Windows) {
		return
	}
	if os.Name == corev1.Linux {
		forbidWindows(at, v.spec)
	} else {
		forbidLinux(at, v.spec)
	}
}

func forbidWindows(at check.Field, spec *corev1.PodSpec) {
	const reason = "does not apply to a pod with os.name: linux"
	if s := spec.SecurityContext; s != nil && s.WindowsOptions != nil {
		at.Child("securityContext", "windowsOptions").Forbidden(reason)
	}
	for at, c := range containersAt(at, spec) {
		if s := c.SecurityContext; s != nil && s.WindowsOptions != nil {
			at.Child("securityContext", "windowsOptions").Forbidden(reason)
		}
	}
}

func forbidLinux(at check.Field, spec *corev1.PodSpec) {
	const reason = "does not apply to a pod with os.name: windows"
	check.Unset(at, reason, []check.Setting{
		{Name: "hostUsers", Set: spec.HostUsers != nil},
		{Name: "hostPID", Set: spec.HostPID},
		{Name: "hostIPC", Set: spec.HostIPC},
		{Name: "shareProcessNamespace", Set: spec.ShareProcessNamespace != nil},
	})
	if s := spec.SecurityContext; s != nil {
		check.Unset(at.Child("securityContext"), reason, []check.Setting{
			{Name: "appArmorProfile", Set: s.AppArmorProfile != nil},
			{Name: "seLinuxOptions", Set: s.SELinuxOptions != nil},
			{Name: "seLinuxChangePolicy", Set: s.SELinuxChangePolicy != nil},
			{Name: "seccompProfile", Set: s.SeccompProfile != nil},
			{Name: "fsGroup", Set: s.FSGroup != nil},
			{Name: "fsGroupChangePolicy", Set: s.FSGroupChangePolicy != nil},
			{Name: "sysctls", Set: len(s.Sysctls) > 0},
			{Name: "runAsUser", Set: s.RunAsUser != nil},
			{Name: "runAsGroup", Set: s.RunAsGroup != nil},
			{Name: "supplementalGroups", Set: s.SupplementalGroups != nil},
			{Name: "supplementalGroupsPolicy", Set: s.SupplementalGroupsPolicy != nil},
		})
	}
	for at, c := range containersAt(at, spec) {
		if s := c.SecurityContext; s != nil {
			check.Unset(at.Child("securityContext"), reason, []check.Setting{
				{Name: "appArmorProfile", Set: s.AppArmorProfile != nil},
				{Name: "seLinuxOptions", Set: s.SELinuxOptions != nil},
				{Name: "seccompProfile", Set: s.SeccompProfile != nil},
				{Name: "capabilities", Set: s.Capabilities != nil},
				{Name: "readOnlyRootFilesystem", Set: s.ReadOnlyRootFilesystem != nil},
				{Name: "privileged", Set: s.Privileged != nil},
				{Name: "allowPrivilegeEscalation", Set: s.AllowPrivilegeEscalation != nil},
				{Name: "procMount", Set: s.ProcMount != nil},
				{Name: "runAsUser", Set: s.RunAsUser != nil},
				{Name: "runAsGroup", Set: s.RunAsGroup != nil},
			})
		}
	}
}

// hostProcesses checks that all containers of a Windows pod run as processes of the host, or none.
func hostProcesses(at check.Field, spec *corev1.PodSpec) {
	var inherited *bool
	if s := spec.SecurityContext; s != nil && s.WindowsOptions != nil {
		inherited = s.WindowsOptions.HostProcess
	}
	some, all := false, true
	for at, c := range containersAt(at, spec) {
		onHost := ptr.Deref(inherited, false)
		if s := c.SecurityContext; s != nil && s.WindowsOptions != nil && s.WindowsOptions.HostProcess != nil {
			onHost = *s.WindowsOptions.HostProcess
			if inherited != nil && *inherited != onHost {
				at.Child("securityContext", "windowsOptions", "hostProcess").Invalid(onHost, "contradicts the pod's own hostProcess")
			}
		}
		some, all = some || onHost, all && onHost
	}
	if some && !all {
		at.Invalid("hostProcess", "must be true for all of a pod's containers or for none")
	}
	if some && !spec.HostNetwork {
		at.Child("hostNetwork").Invalid(false, "processes of the host are on its network, so it must be true")
	}
}

func windowsOptions(at check.Field, o *corev1.WindowsSecurityContextOptions) {
	if o == nil {
		return
	}
	check.Optional(at.Child("gmsaCredentialSpecName"), o.GMSACredentialSpecName, check.DNSSubdomain)
	if spec := o.GMSACredentialSpec; spec != nil && (*spec == "" || len(*spec) > 64<<10) {
		at.Child("gmsaCredentialSpec").Invalid(len(*spec), "must have from 1 byte to 64 KiB")
	}
	if name := o.RunAsUserName; name != nil && !isWindowsAccount(*name) {
		at.Child("runAsUserName").Invalid(*name,
			`must be USER or DOMAIN\USER: a NetBIOS or DNS domain, and up to 104 characters without any of %s`, notInWindowsUser)
	}
}

const notInWindowsUser = `"/\:;|=,+*?<>@[]`

var windowsDomain = sync.OnceValue(func() *regexp.Regexp {
	const label = `[[:alnum:]]([[:alnum:]-]{0,61}[[:alnum:]])?`
	const netBIOS = `[^.\\/:*?"<>|][^\\/:*?"<>|]{0,14}`
	return regexp.MustCompile(`^(` + netBIOS + `|` + label + `(\.` + label + `)*)$`)
})

func isWindowsAccount(name string) bool {
	user := name
	if domain, rest, qualified := strings.Cut(name, `\`); qualified {
		if len(domain) >= 256 || !windowsDomain().MatchString(domain) {
			return false
		}
		user = rest
	}
	return !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f }) &&
		len(user) <= 104 && strings.Trim(user, ". ") != "" && !strings.ContainsAny(user, notInWindowsUser)
}
