package cri

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/proa-run/proa/internal/runtime/crilog"
	_ "github.com/proa-run/proa/internal/runtime/reexec" // libcontainer executes this program again
)

// A task is a started container: its first process, and what copies its output.
type task struct {
	box     *libcontainer.Container
	process *libcontainer.Process
	stdio   stdio
	log     *crilog.File
}

func startTask(stateRoot string, c *container) (*task, error) {
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: c.spec})
	if err != nil {
		return nil, err
	}
	if config.Rlimits, err = rlimits(); err != nil {
		return nil, err
	}
	t := &task{process: newProcess(c.spec.Process, c.spec.Process.Args)}
	t.process.Init = true
	if t.log, err = crilog.Open(c.status.Load().LogPath); err != nil {
		return nil, fmt.Errorf("open the container's log: %w", err)
	}
	if t.box, err = libcontainer.Create(stateRoot, c.id, config); err != nil {
		return nil, errors.Join(err, t.log.Close())
	}
	if c.spec.Process.Terminal {
		err = t.runOnTerminal()
	} else {
		err = t.runOnPipes(c.stdin)
	}
	if err != nil {
		// libcontainer ends the process after some failures and not after others.
		_ = t.process.Signal(os.Kill)
		_, _ = t.process.Wait()
		collectStrays()
		return nil, errors.Join(startError(err), t.close())
	}
	return t, nil
}

// startError drops libcontainer's preamble, so that a pod's status leads with the cause.
func startError(err error) error {
	cause := strings.TrimPrefix(err.Error(), "unable to start container process: ")
	return errors.New(strings.TrimPrefix(cause, "error during container init: "))
}

// newProcess describes a process with the container's user, environment and directory. Its capabilities and limits
// come from the container's configuration.
func newProcess(like *specs.Process, args []string) *libcontainer.Process {
	p := &libcontainer.Process{Args: args, Env: like.Env, Cwd: like.Cwd, UID: int(like.User.UID), GID: int(like.User.GID)}
	for _, gid := range like.User.AdditionalGids {
		p.AdditionalGroups = append(p.AdditionalGroups, int(gid))
	}
	return p
}

func (t *task) logAs(stream string) func(io.Reader) error {
	return func(r io.Reader) error { return t.log.Copy(stream, r) }
}

func (t *task) runOnPipes(stdin bool) (err error) {
	defer t.stdio.closeChildEnds()
	if stdin {
		if t.process.Stdin, err = t.stdio.input(); err != nil {
			return err
		}
	}
	if err := t.stdio.outputs(t.process, t.logAs("stdout"), t.logAs("stderr")); err != nil {
		return err
	}
	return t.box.Run(t.process)
}

func (t *task) runOnTerminal() error {
	terminal, err := startWithTerminal(t.box, t.process)
	if err != nil {
		return err
	}
	t.stdio.copy(terminal, t.logAs("stdout"))
	return t.box.Exec()
}

// close cleans up after the first process has ended: other processes, the cgroup, and the rest of the output.
func (t *task) close() error {
	return errors.Join(t.box.Destroy(), t.stdio.drain(), t.log.Close())
}

// exitCode reports a death by signal as a shell does.
func exitCode(state *os.ProcessState) int32 {
	if ws, ok := state.Sys().(syscall.WaitStatus); ok && ws.Signaled() {
		return 128 + int32(ws.Signal())
	}
	return int32(state.ExitCode())
}
