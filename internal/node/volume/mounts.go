package volume

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/podenv"
)

var propagations = map[corev1.MountPropagationMode]cri.MountPropagation{
	corev1.MountPropagationHostToContainer: cri.MountPropagation_PROPAGATION_HOST_TO_CONTAINER,
	corev1.MountPropagationBidirectional:   cri.MountPropagation_PROPAGATION_BIDIRECTIONAL,
}

// Mounts returns what the runtime is to mount in a container that has these variables.
func (s Set) Mounts(ctx context.Context, c lifecycle.Member, variables map[string]string) ([]*cri.Mount, error) {
	var mounts []*cri.Mount
	for v := range s.volumes() {
		for i, m := range c.VolumeMounts {
			if m.Name != v.Name {
				continue
			}
			mount := &cri.Mount{
				ContainerPath: filepath.Join("/", m.MountPath), Propagation: propagations[ptr.Deref(m.MountPropagation, "")],
				Readonly:          m.ReadOnly || projectionOf(v) != nil || v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly,
				RecursiveReadOnly: recursively(m), MountOptions: m.BindMountOptions,
			}
			var err error
			if mount.HostPath, err = s.source(ctx, v, c.Role == lifecycle.Ephemeral); err == nil && m.SubPath+m.SubPathExpr != "" {
				// No volume's name starts with a dot.
				mount.HostPath, err = pinSubPath(mount.HostPath, m, variables, filepath.Join(s.Dir, ".subpaths", c.Name, strconv.Itoa(i)))
			}
			if err != nil {
				return nil, fmt.Errorf("volume %q: %w", v.Name, err)
			}
			mounts = append(mounts, mount)
		}
	}
	return mounts, nil
}

// source returns where a volume lies. late is for a container that the pod did not have at its start.
func (s Set) source(ctx context.Context, v *corev1.Volume, late bool) (string, error) {
	if _, err := os.Lstat(s.path(v)); late && err != nil {
		if err := s.prepare(ctx, v); err != nil {
			return "", err
		}
	}
	if !isClaim(v) {
		return s.path(v), nil
	}
	backing, err := s.claimed(ctx, v)
	if err != nil {
		return "", err
	}
	if local := backing.Spec.Local; local != nil {
		return local.Path, nil
	}
	return backing.Spec.HostPath.Path, nil
}

func recursively(m corev1.VolumeMount) bool {
	return ptr.Deref(m.RecursiveReadOnly, "") == corev1.RecursiveReadOnlyEnabled
}

// Statuses returns a container's mounts as its status shows them.
func Statuses(c *corev1.Container) (statuses []corev1.VolumeMountStatus) {
	for _, m := range c.VolumeMounts {
		status := corev1.VolumeMountStatus{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly}
		if recursively(m) {
			status.RecursiveReadOnly = m.RecursiveReadOnly
		} else if m.ReadOnly {
			status.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

var reference = regexp.MustCompile(`\$\$|\$\(([^)]*)\)`)

// pinSubPath mounts a part of a volume at a path that no container can change, and returns that.
// Given the part's own path, the runtime would follow a link that a container had put there meanwhile.
func pinSubPath(root string, m corev1.VolumeMount, variables map[string]string, at string) (string, error) {
	for _, found := range reference.FindAllStringSubmatch(m.SubPathExpr, -1) {
		if found[0] != "$$" && variables[found[1]] == "" {
			return "", fmt.Errorf("its subPathExpr needs the variable %s, which is empty or not set", found[1])
		}
	}
	part := m.SubPath + podenv.Expand(m.SubPathExpr, variables)
	if !filepath.IsLocal(part) || slices.Contains(strings.Split(part, "/"), "..") {
		return "", fmt.Errorf("the subPath %q must be relative, and have no \"..\"", part)
	}
	if err := bindBeneath(root, filepath.Clean(part), at, ptr.Deref(m.MountPropagation, "") == corev1.MountPropagationBidirectional); err != nil {
		return "", fmt.Errorf("the subPath %q: %w", part, err)
	}
	return at, nil
}
