package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/node/crispec"
	"github.com/proa-run/proa/internal/node/volume"
)

// keptRuns is how many runs of a container stay: the latest, and the one for `logs --previous`.
const keptRuns = 2

// inventory is what the runtime holds of one pod, newest first.
type inventory struct {
	sandboxes  []*cri.PodSandbox
	containers []*cri.Container
}

func (w *worker) takeInventory(ctx context.Context) (inventory, error) {
	labels := map[string]string{crispec.PodUIDLabel: string(w.uid)}
	sandboxes, err := w.runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: &cri.PodSandboxFilter{LabelSelector: labels}})
	if err != nil {
		return inventory{}, fmt.Errorf("listing sandboxes: %w", err)
	}
	containers, err := w.runtime.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{LabelSelector: labels}})
	if err != nil {
		return inventory{}, fmt.Errorf("listing containers: %w", err)
	}
	slices.SortFunc(sandboxes.Items, func(a, b *cri.PodSandbox) int {
		return cmp.Compare(b.GetMetadata().GetAttempt(), a.GetMetadata().GetAttempt())
	})
	slices.SortFunc(containers.Containers, func(a, b *cri.Container) int {
		return cmp.Compare(b.GetMetadata().GetAttempt(), a.GetMetadata().GetAttempt())
	})
	return inventory{sandboxes.Items, containers.Containers}, nil
}

// sandbox returns the newest sandbox, or nil.
func (inv inventory) sandbox() *cri.PodSandbox {
	if len(inv.sandboxes) == 0 {
		return nil
	}
	return inv.sandboxes[0]
}

// runs returns the containers of a name that have been started, from attempts before limit.
func (inv inventory) runs(name string, limit uint32) []*cri.Container {
	var runs []*cri.Container
	for _, c := range inv.containers {
		if m := c.GetMetadata(); m.GetName() == name && m.GetAttempt() < limit && c.State != cri.ContainerState_CONTAINER_CREATED {
			runs = append(runs, c)
		}
	}
	return runs
}

// unstarted returns the ID of a container that an earlier agent created and did not start, or "".
func (inv inventory) unstarted(name string) string {
	for _, c := range inv.containers {
		if c.GetMetadata().GetName() == name && c.State == cri.ContainerState_CONTAINER_CREATED && c.PodSandboxId == inv.sandbox().GetId() {
			return c.Id
		}
	}
	return ""
}

// prune removes old runs with their files, and old sandboxes once they are empty.
func (w *worker) prune(ctx context.Context, inv inventory) error {
	inUse := map[string]bool{inv.sandbox().GetId(): true}
	seen := map[string]int{}
	for _, c := range inv.containers {
		name := c.GetMetadata().GetName()
		if seen[name]++; seen[name] <= keptRuns || c.State == cri.ContainerState_CONTAINER_RUNNING || w.tasks[name] != nil {
			inUse[c.PodSandboxId] = true
			continue
		}
		attempt := c.GetMetadata().GetAttempt()
		log := filepath.Join(w.logDir(), crispec.LogPath(name, attempt))
		if err := errors.Join(os.RemoveAll(log), os.RemoveAll(log+rotatedSuffix), os.RemoveAll(w.runDir(name, attempt))); err != nil {
			return err
		}
		if _, err := w.runtime.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: c.Id}); err != nil {
			return fmt.Errorf("removing an old run of container %s: %w", name, err)
		}
	}
	for _, sandbox := range inv.sandboxes {
		if !inUse[sandbox.Id] {
			if err := w.removeSandbox(ctx, sandbox.Id); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeAll leaves nothing of the pod on the node.
func (w *worker) removeAll(ctx context.Context, inv inventory) error {
	for _, sandbox := range inv.sandboxes {
		if err := w.removeSandbox(ctx, sandbox.Id); err != nil {
			return err
		}
	}
	// The directory goes last: it reminds the next agent of what is left.
	if err := w.Cgroups.Remove(w.uid); err != nil {
		return err
	}
	return volume.Remove(w.dir())
}

func (w *worker) removeSandbox(ctx context.Context, id string) error {
	if err := w.stopSandbox(ctx, id); err != nil {
		return err
	}
	if _, err := w.runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: id}); err != nil {
		return fmt.Errorf("removing the sandbox: %w", err)
	}
	return nil
}

func (w *worker) stopSandbox(ctx context.Context, id string) error {
	if _, err := w.runtime.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: id}); err != nil {
		return fmt.Errorf("stopping the sandbox: %w", err)
	}
	return nil
}
