package cri

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/capability"
	"github.com/moby/sys/devices"
	deviceconfig "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/runtime-spec/specs-go"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// defaultCapabilities are those of Docker and containerd, which images count on.
var defaultCapabilities = []string{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "NET_RAW",
	"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

// These parts of /proc and /sys tell about the node, or change it.
var (
	defaultMaskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
	defaultReadonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

// protectedPaths takes an empty list for the default, since the wire does not tell it from a missing one.
func protectedPaths(security *api.LinuxContainerSecurityContext) (masked, readonly []string) {
	if security.GetPrivileged() {
		return nil, nil
	}
	if masked = security.GetMaskedPaths(); len(masked) == 0 {
		masked = defaultMaskedPaths
	}
	if readonly = security.GetReadonlyPaths(); len(readonly) == 0 {
		readonly = defaultReadonlyPaths
	}
	return masked, readonly
}

// buildCapabilities grants what is wanted, as far as the runtime holds it itself.
func buildCapabilities(security *api.LinuxContainerSecurityContext) (*specs.LinuxCapabilities, error) {
	add, err := capabilityNames(security.GetCapabilities().GetAddCapabilities())
	if err != nil {
		return nil, err
	}
	drop, err := capabilityNames(security.GetCapabilities().GetDropCapabilities())
	if err != nil {
		return nil, err
	}
	own, err := capability.NewPid2(0)
	if err == nil {
		err = own.Load()
	}
	if err != nil {
		return nil, fmt.Errorf("read the runtime's capabilities: %w", err)
	}
	var granted []string
	for _, c := range capability.ListKnown() {
		name := strings.ToUpper(c.String())
		wanted := slices.Contains(add, name) ||
			!slices.Contains(drop, "ALL") && (slices.Contains(add, "ALL") || slices.Contains(defaultCapabilities, name))
		if own.Get(capability.BOUNDING, c) && (security.GetPrivileged() || wanted && !slices.Contains(drop, name)) {
			granted = append(granted, "CAP_"+name)
		}
	}
	return &specs.LinuxCapabilities{Bounding: granted, Effective: granted, Permitted: granted}, nil
}

// capabilityNames gives names one spelling. A misspelt one is refused, or its capability would not be dropped.
func capabilityNames(given []string) ([]string, error) {
	var names []string
	for _, text := range given {
		name := strings.TrimPrefix(strings.ToUpper(text), "CAP_")
		known := slices.ContainsFunc(capability.ListKnown(), func(c capability.Cap) bool { return strings.EqualFold(c.String(), name) })
		if !known && name != "ALL" {
			return nil, invalid("%q is not a Linux capability", text)
		}
		names = append(names, name)
	}
	return names, nil
}

// addDevices allows only the devices that were asked for, besides libcontainer's harmless few such as /dev/null.
// A privileged container gets all of the node's.
func addDevices(linux *specs.Linux, config *api.ContainerConfig) error {
	privileged := config.GetLinux().GetSecurityContext().GetPrivileged()
	linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: privileged, Access: "rwm"}}
	if privileged {
		all, err := devices.HostDevices()
		if err != nil {
			return fmt.Errorf("list the node's devices: %w", err)
		}
		for _, d := range all {
			linux.Devices = append(linux.Devices, deviceNode(d, d.Path))
		}
	}
	for _, wanted := range config.Devices {
		access := cmp.Or(wanted.Permissions, "rwm")
		d, err := devices.DeviceFromPath(wanted.HostPath, access)
		if err != nil {
			return invalid("the device %q: %v", wanted.HostPath, err)
		}
		linux.Devices = append(linux.Devices, deviceNode(d, wanted.ContainerPath))
		linux.Resources.Devices = append(linux.Resources.Devices,
			specs.LinuxDeviceCgroup{Allow: true, Type: string(d.Type), Major: &d.Major, Minor: &d.Minor, Access: access})
	}
	return nil
}

func deviceNode(d *deviceconfig.Device, at string) specs.LinuxDevice {
	return specs.LinuxDevice{Path: at, Type: string(d.Type), Major: d.Major, Minor: d.Minor, FileMode: &d.FileMode, UID: &d.Uid, GID: &d.Gid}
}
