package podspec

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

func (v *validator) mountsAndDevices(at check.Field, c *corev1.Container) {
	list := at.Child("volumeMounts")
	paths := map[string]bool{}
	for at, mount := range check.Pointers(list, c.VolumeMounts) {
		v.volumeName(at.Child("name"), mount.Name)
		check.Required(at.Child("mountPath"), mount.MountPath)
		if paths[mount.MountPath] {
			at.Child("mountPath").Invalid(mount.MountPath, "another volume is already mounted here")
		}
		paths[mount.MountPath] = true
		// Most faults from here on are reported without the index of the mount.
		volume.RelativePath(list.Child("subPath"), mount.SubPath)
		volume.RelativePath(list.Child("subPathExpr"), mount.SubPathExpr)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			at.Child("subPathExpr").Invalid(mount.SubPathExpr, "a mount takes subPath or subPathExpr, not both")
		}
		propagation(list.Child("mountPropagation"), mount, c)
		recursiveReadOnly(list.Child("recursiveReadOnly"), mount)
	}
	if len(c.VolumeDevices) > 0 {
		v.devices(at.Child("volumeDevices"), c.VolumeDevices)
		mountsApartFromDevices(at, c)
	}
}

func (v *validator) volumeName(at check.Field, name string) *corev1.VolumeSource {
	check.Required(at, name)
	source := v.volumes[name]
	if source == nil {
		at.NotFound(name)
	}
	return source
}

func propagation(at check.Field, mount *corev1.VolumeMount, c *corev1.Container) {
	check.OptionalEnum(at, mount.MountPropagation,
		corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	privileged := c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	if ptr.Deref(mount.MountPropagation, "") == corev1.MountPropagationBidirectional && !privileged {
		at.Forbidden("only a privileged container can pass its mounts on to the node")
	}
}

func recursiveReadOnly(at check.Field, mount *corev1.VolumeMount) {
	mode := ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled)
	if !check.Enum(at, mode, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible) ||
		mode == corev1.RecursiveReadOnlyDisabled {
		return
	}
	if !mount.ReadOnly {
		at.Forbidden("needs readOnly: true")
	}
	if ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone) != corev1.MountPropagationNone {
		at.Forbidden("cannot be combined with mountPropagation")
	}
}

func (v *validator) devices(at check.Field, devices []corev1.VolumeDevice) {
	names, paths := map[string]bool{}, map[string]bool{}
	for at, device := range check.Items(at, devices) {
		nameAt, pathAt := at.Child("name"), at.Child("devicePath")
		if source := v.volumeName(nameAt, device.Name); source != nil && source.PersistentVolumeClaim == nil && source.Ephemeral == nil {
			nameAt.Invalid(device.Name, "only a persistentVolumeClaim or an ephemeral volume can be a block device")
		}
		if names[device.Name] {
			nameAt.Invalid(device.Name, "the volume is already a device of this container")
		}
		names[device.Name] = device.Name != ""
		check.Required(pathAt, device.DevicePath)
		if paths[device.DevicePath] {
			pathAt.Invalid(device.DevicePath, "another device already has this path")
		}
		paths[device.DevicePath] = volume.NoBacksteps(pathAt, device.DevicePath)
	}
}

// mountsApartFromDevices reports, on both sides, a volume or a path that a container uses for a
// mount and for a device.
func mountsApartFromDevices(container check.Field, c *corev1.Container) {
	mounts, devices := map[string]string{}, map[string]string{}
	for _, mount := range c.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
	}
	for _, device := range c.VolumeDevices {
		devices[device.Name] = device.DevicePath
	}
	apart := func(others map[string]string, list, pathField string) func(at check.Field, name, path string) {
		paths := sets.New(slices.Collect(maps.Values(others))...)
		return func(at check.Field, name, path string) {
			if _, used := others[name]; used {
				at.Child("name").Invalid(name, "the volume is also in %s", list)
			}
			if paths.Has(path) {
				at.Child(pathField).Invalid(path, "the path is also in %s", list)
			}
		}
	}
	notADevice, notAMount := apart(devices, "volumeDevices", "mountPath"), apart(mounts, "volumeMounts", "devicePath")
	for at, mount := range check.Items(container.Child("volumeMounts"), c.VolumeMounts) {
		notADevice(at, mount.Name, mount.MountPath)
	}
	for at, device := range check.Items(container.Child("volumeDevices"), c.VolumeDevices) {
		notAMount(at, device.Name, device.DevicePath)
	}
}
