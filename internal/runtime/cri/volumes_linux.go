package cri

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// addMounts lists the standard mounts and then the volumes, parents before their children.
func addMounts(spec *specs.Spec, s *sandbox, config *api.ContainerConfig) error {
	var volumes []specs.Mount
	for _, m := range config.Mounts {
		volume, err := volumeMount(m)
		if err != nil {
			return err
		}
		if m.Propagation == api.MountPropagation_PROPAGATION_BIDIRECTIONAL {
			spec.Linux.RootfsPropagation = "rshared"
		}
		volumes = append(volumes, volume)
	}
	slices.SortStableFunc(volumes, func(a, b specs.Mount) int { return cmp.Compare(len(a.Destination), len(b.Destination)) })
	standard := slices.DeleteFunc(s.standardMounts(config.GetLinux().GetSecurityContext()), func(m specs.Mount) bool {
		return slices.ContainsFunc(volumes, func(v specs.Mount) bool {
			// The node's /dev brings its own pts and shm.
			return v.Destination == m.Destination || v.Destination == "/dev" && strings.HasPrefix(m.Destination, "/dev/")
		})
	})
	spec.Mounts = slices.Concat(standard, volumes)
	return nil
}

func access(readonly bool) string {
	if readonly {
		return "ro"
	}
	return "rw"
}

func (s *sandbox) standardMounts(security *api.LinuxContainerSecurityContext) []specs.Mount {
	kernel := func(kind, at, options string) specs.Mount {
		return specs.Mount{Type: kind, Source: kind, Destination: at, Options: strings.Split(options, ",")}
	}
	shm := s.file(shmDir)
	if onNode(s.namespaces().GetIpc()) {
		shm = "/dev/shm"
	}
	sys := access(!security.GetPrivileged())
	list := []specs.Mount{
		kernel("proc", "/proc", "nosuid,noexec,nodev"),
		kernel("tmpfs", "/dev", "nosuid,strictatime,mode=755,size=64m"),
		kernel("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
		kernel("mqueue", "/dev/mqueue", "nosuid,noexec,nodev"),
		kernel("sysfs", "/sys", "nosuid,noexec,nodev,"+sys),
		kernel("cgroup", "/sys/fs/cgroup", "nosuid,noexec,nodev,relatime,"+sys),
		bind(shm, "/dev/shm", "rprivate"),
	}
	for _, name := range etcFiles {
		list = append(list, bind(s.file(name), "/etc/"+name, "rprivate", access(security.GetReadonlyRootfs())))
	}
	return list
}

func bind(source, at string, options ...string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: at, Options: append([]string{"rbind"}, options...)}
}

var propagations = map[api.MountPropagation]string{
	api.MountPropagation_PROPAGATION_PRIVATE:           "rprivate",
	api.MountPropagation_PROPAGATION_HOST_TO_CONTAINER: "rslave",
	api.MountPropagation_PROPAGATION_BIDIRECTIONAL:     "rshared",
}

func volumeMount(m *api.Mount) (specs.Mount, error) {
	at := path.Join("/", m.ContainerPath)
	if !filepath.IsAbs(m.HostPath) {
		return specs.Mount{}, invalid("the volume at %q: its source %q is not an absolute path", at, m.HostPath)
	}
	source, err := filepath.EvalSymlinks(m.HostPath)
	if err != nil {
		return specs.Mount{}, invalid("the volume at %q: %v", at, err)
	}
	if err := checkPropagation(source, m.Propagation); err != nil {
		return specs.Mount{}, err
	}
	options := []string{propagations[m.Propagation]}
	// "rw" is never named: it would lift the flags of a source that is mounted read-only or nosuid.
	if m.Readonly {
		options = append(options, "ro")
	}
	if m.RecursiveReadOnly {
		options = append(options, "rro")
	}
	for _, option := range m.MountOptions {
		if !slices.Contains([]string{"noexec", "nodev", "nosuid"}, option) {
			return specs.Mount{}, invalid("the volume at %q: the option %q is not noexec, nodev or nosuid", at, option)
		}
	}
	return bind(source, at, append(options, m.MountOptions...)...), nil
}

// checkPropagation refuses what the kernel would accept and then not do.
func checkPropagation(source string, wanted api.MountPropagation) error {
	if wanted == api.MountPropagation_PROPAGATION_PRIVATE {
		return nil
	}
	parents, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(source+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/"), false
	})
	if err != nil {
		return err
	}
	holder := &mountinfo.Info{}
	for _, m := range parents {
		if len(m.Mountpoint) >= len(holder.Mountpoint) {
			holder = m
		}
	}
	receives := wanted == api.MountPropagation_PROPAGATION_HOST_TO_CONTAINER && strings.Contains(holder.Optional, "master:")
	if !receives && !strings.Contains(holder.Optional, "shared:") {
		return invalid("mounts cannot propagate through %q, because the node's mount %q is not shared", source, holder.Mountpoint)
	}
	return nil
}
