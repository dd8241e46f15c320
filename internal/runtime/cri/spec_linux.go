package cri

import (
	"cmp"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runtime-spec/specs-go"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/runtime/mounts"
)

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// buildSpec translates CRI's description of a container into OCI's. The root must be mounted, for its list of users.
func (c *container) buildSpec(config *api.ContainerConfig, img v1.Config, pids string) (*specs.Spec, error) {
	security := config.GetLinux().GetSecurityContext()
	spec := &specs.Spec{
		Root:  &specs.Root{Path: mounts.OverlayRoot(c.dir), Readonly: security.GetReadonlyRootfs()},
		Linux: &specs.Linux{CgroupsPath: string(c.cgroup), Namespaces: c.sandbox.containerNamespaces(security, pids)},
	}
	hostname, err := c.sandbox.hostname()
	if err != nil {
		return nil, err
	}
	if spec.Process, err = buildProcess(config, img, spec.Root.Path, hostname); err != nil {
		return nil, err
	}
	if err := addMounts(spec, c.sandbox, config); err != nil {
		return nil, err
	}
	spec.Linux.Resources = buildResources(config.GetLinux().GetResources())
	spec.Linux.MaskedPaths, spec.Linux.ReadonlyPaths = protectedPaths(security)
	return spec, addDevices(spec.Linux, config)
}

func (s *sandbox) sharedNamespaces() []specs.LinuxNamespace {
	types := map[string]specs.LinuxNamespaceType{
		netNamespace: specs.NetworkNamespace, utsNamespace: specs.UTSNamespace, ipcNamespace: specs.IPCNamespace,
	}
	list := []specs.LinuxNamespace{{Type: specs.MountNamespace}}
	for _, kind := range s.ownNamespaces() {
		list = append(list, specs.LinuxNamespace{Type: types[kind], Path: path.Join(s.alias, kind)})
	}
	return list
}

func (s *sandbox) containerNamespaces(security *api.LinuxContainerSecurityContext, pids string) []specs.LinuxNamespace {
	list := s.sharedNamespaces()
	if !onNode(cmp.Or(security.GetNamespaceOptions(), s.namespaces()).GetPid()) {
		list = append(list, specs.LinuxNamespace{Type: specs.PIDNamespace, Path: pids})
	}
	// On v2, programs find their own limits at /sys/fs/cgroup only in such a namespace.
	if cgroups.IsCgroup2UnifiedMode() && !security.GetPrivileged() {
		list = append(list, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	return list
}

func buildProcess(config *api.ContainerConfig, img v1.Config, root, hostname string) (p *specs.Process, err error) {
	security := config.GetLinux().GetSecurityContext()
	p = &specs.Process{
		Args:            commandLine(config, img),
		Env:             environment(config, img, hostname),
		Cwd:             path.Join("/", cmp.Or(config.WorkingDir, img.WorkingDir)),
		Terminal:        config.Tty,
		NoNewPrivileges: security.GetNoNewPrivs(),
	}
	if len(p.Args) == 0 {
		return nil, invalid("no command is specified: the image has none, so the container needs one")
	}
	if p.User, err = resolveUser(root, security, img.User); err != nil {
		return nil, err
	}
	if p.Capabilities, err = buildCapabilities(security); err != nil {
		return nil, err
	}
	p.OOMScoreAdj, err = oomScore(config.GetLinux().GetResources().GetOomScoreAdj())
	return p, err
}

// commandLine follows Kubernetes: args replace the image's CMD, and a command replaces both ENTRYPOINT and CMD.
func commandLine(config *api.ContainerConfig, img v1.Config) []string {
	if len(config.Command) > 0 {
		return slices.Concat(config.Command, config.Args)
	}
	entrypoint := img.Entrypoint
	if slices.Equal(entrypoint, []string{""}) { // a Dockerfile's way to clear its base's
		entrypoint = nil
	}
	if len(config.Args) > 0 {
		return slices.Concat(entrypoint, config.Args)
	}
	return slices.Concat(entrypoint, img.Cmd)
}

// environment lists variables from the weakest to the strongest. libcontainer keeps the last of each name, and adds HOME.
func environment(config *api.ContainerConfig, img v1.Config, hostname string) []string {
	env := []string{defaultPath, "HOSTNAME=" + hostname}
	if config.Tty {
		env = append(env, "TERM=xterm")
	}
	for _, variable := range img.Env {
		if strings.Index(variable, "=") > 0 { // one without a value is unset
			env = append(env, variable)
		}
	}
	for _, variable := range config.Envs {
		env = append(env, variable.Key+"="+string(variable.Value))
	}
	return env
}
