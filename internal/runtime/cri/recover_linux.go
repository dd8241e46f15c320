package cri

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/runtime/mounts"
)

// Sweep ends the processes and mounts that a Runtime on dir left behind, and keeps its records. None may be running.
func Sweep(dir string, pods cgroup.Group) error {
	return errors.Join(
		pods.Remove(),
		mounts.UnmountAll(filepath.Join(dir, containersDir)),
		mounts.UnmountAll(filepath.Join(dir, sandboxesDir)),
		mounts.RemoveAll(filepath.Join(dir, stateDir)),
	)
}

// recover reads back what an earlier Runtime knew. Its containers are no children of ours, and their output goes
// nowhere, so they are ended: the agent starts them again as their pods' policies say.
func (r *Runtime) recover() error {
	if err := Sweep(r.dir, r.pods); err != nil {
		return err
	}
	if err := r.recoverEach(sandboxesDir, r.recoverSandbox); err != nil {
		return err
	}
	if err := r.recoverEach(containersDir, r.recoverContainer); err != nil {
		return err
	}
	return r.tryOverlay()
}

func (r *Runtime) recoverEach(folder string, recoverOne func(id string) error) error {
	if err := os.MkdirAll(r.path(folder, ""), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(r.path(folder, ""))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		err := recoverOne(entry.Name())
		if errors.Is(err, errNoRecord) {
			err = mounts.RemoveAll(r.path(folder, entry.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Runtime) recoverSandbox(id string) error {
	if err := r.network.Detach(id); err != nil {
		return fmt.Errorf("disconnect the old sandbox %s: %w", id, err)
	}
	status := &api.PodSandboxStatus{}
	if _, err := readRecord(r.path(sandboxesDir, id), status); err != nil {
		return err
	}
	status.Id, status.State, status.Network = id, api.PodSandboxState_SANDBOX_NOTREADY, &api.PodSandboxNetworkStatus{}
	s := r.newSandbox(status)
	s.released = true
	r.sandboxes[id], r.names[sandboxName(status.Metadata)] = s, id
	return nil
}

func (r *Runtime) recoverContainer(id string) error {
	status := &api.ContainerStatus{}
	sandboxID, err := readRecord(r.path(containersDir, id), status)
	if err != nil {
		return err
	}
	s := r.sandboxes[sandboxID]
	if s == nil {
		return errNoRecord
	}
	status.Id = id
	c := r.newContainer(s, status)
	if c.state() != api.ContainerState_CONTAINER_EXITED {
		r.finish(c, ending{255, "Unknown", "the node or its container runtime stopped"})
	}
	r.containers[id], r.names[containerName(s, status.Metadata)] = c, id
	return nil
}

// tryOverlay fails at the start, with the cause, where otherwise every container would.
func (r *Runtime) tryOverlay() error {
	dir := r.path(containersDir, "trial") // has no record, so a crash here is cleaned up like any other
	lower := filepath.Join(dir, "lower")
	if err := os.MkdirAll(lower, 0o700); err != nil {
		return err
	}
	if err := mounts.Overlay(dir, []string{lower}); err != nil {
		return fmt.Errorf("%w: put the data directory on a local file system such as ext4 or XFS, not on overlayfs or NFS", err)
	}
	return errors.Join(mounts.Unmount(mounts.OverlayRoot(dir)), mounts.RemoveAll(dir))
}
