package cri

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/specconv"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/runtime/reexec"
)

// pause is the first process of a pod whose containers share a PID namespace. They can see into
// it, so it is a container itself, with an empty root and no rights.
type pause struct {
	process *libcontainer.Process
	ended   chan struct{}
}

func (r *Runtime) startPause(s *sandbox) error {
	root := s.file("empty")
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: &specs.Spec{
		Root:    &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{}},
		Mounts: []specs.Mount{
			{Type: "proc", Source: "proc", Destination: "/proc", Options: []string{"ro", "nosuid", "nodev", "noexec", "subset=pid"}},
			{Type: "tmpfs", Source: "tmpfs", Destination: "/dev", Options: []string{"nosuid", "size=64k"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: string(s.cgroup.Child(s.id)),
			Namespaces:  append(s.sharedNamespaces(), specs.LinuxNamespace{Type: specs.PIDNamespace}),
		},
	}})
	if err != nil {
		return err
	}
	box, err := libcontainer.Create(r.path(stateDir, ""), s.id, config)
	if err != nil {
		return err
	}
	const nobody = 65535
	p := &pause{&libcontainer.Process{Args: []string{reexec.Self, reexec.Pause}, UID: nobody, GID: nobody, Cwd: "/", Init: true}, make(chan struct{})}
	if err := box.Run(p.process); err != nil {
		abort(p.process)
		return errors.Join(fmt.Errorf("start the pod's first process: %w", startError(err)), box.Destroy())
	}
	s.pause = p
	go func() {
		_, _ = p.process.Wait()
		if err := box.Destroy(); err != nil {
			slog.Warn("cannot clean up after a pod's first process", "id", s.id, "err", err)
		}
		close(p.ended)
	}()
	return nil
}

// stop waits for the end of every process in the namespace.
func (p *pause) stop() {
	if p != nil {
		_ = p.process.Signal(os.Kill) // it may have ended
		<-p.ended
	}
}

// pidNamespace returns the path of the namespace that a container joins, or "" if it gets its own.
func (r *Runtime) pidNamespace(s *sandbox, options *api.NamespaceOption) (string, error) {
	var holder *libcontainer.Process
	switch {
	case options.GetPid() == api.NamespaceMode_TARGET:
		target, t, err := r.running(options.TargetId)
		if err != nil || target.sandbox != s {
			return "", invalid("the container %s, whose processes are to be shared, does not run in this pod", options.TargetId)
		}
		holder = t.process
	case options == nil || options.Pid != api.NamespaceMode_POD:
		return "", nil
	case s.pause == nil:
		return "", invalid("the sandbox has no process namespace to share")
	default:
		holder = s.pause.process
	}
	pid, err := holder.Pid()
	return fmt.Sprintf("/proc/%d/ns/pid", pid), err
}
