package cri

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// An ending is how a container ended, in the words that Kubernetes shows.
type ending struct {
	code            int32
	reason, message string
}

func (e ending) record(status *api.ContainerStatus) {
	status.State, status.FinishedAt = api.ContainerState_CONTAINER_EXITED, time.Now().UnixNano()
	status.ExitCode, status.Reason, status.Message = e.code, e.reason, e.message
}

// StartContainer starts a created container. If that fails, the container has exited with the reason StartError.
func (r *Runtime) StartContainer(_ context.Context, req *api.StartContainerRequest) (*api.StartContainerResponse, error) {
	c, err := r.container(req.ContainerId)
	if err != nil {
		return nil, err
	}
	c.sandbox.ops.RLock()
	defer c.sandbox.ops.RUnlock()
	c.ops.Lock()
	defer c.ops.Unlock()
	if c.state() != api.ContainerState_CONTAINER_CREATED {
		return nil, status.Errorf(codes.FailedPrecondition, "the container %s has been started or stopped before", c.id)
	}
	started := time.Now()
	if c.task, err = startTask(r.path(stateDir, ""), c); err != nil {
		r.finish(c, ending{128, "StartError", err.Error()})
		return nil, err
	}
	c.warn(c.update(func(status *api.ContainerStatus) {
		status.State, status.StartedAt = api.ContainerState_CONTAINER_RUNNING, started.UnixNano()
	}))
	r.announce(c.id, c.sandbox, api.ContainerEventType_CONTAINER_STARTED_EVENT)
	go r.await(c, c.task)
	return &api.StartContainerResponse{}, nil
}

// await reports the container's end, once its log is whole.
func (r *Runtime) await(c *container, t *task) {
	end := ending{reason: "Error"}
	switch state, err := t.process.Wait(); {
	case state == nil:
		end = ending{255, "Unknown", err.Error()}
	case state.Success():
		end.reason = "Completed"
	default:
		end.code = exitCode(state)
		if c.cgroup.OOMKilled() {
			end.reason = "OOMKilled"
		}
	}
	c.ops.Lock()
	defer c.ops.Unlock()
	c.warn(t.close())
	r.finish(c, end)
}

// finish moves a container to its last state. The caller holds c.ops.
func (r *Runtime) finish(c *container, end ending) {
	c.task = nil
	c.warn(c.releaseRoot())
	c.warn(c.update(end.record))
	close(c.exited)
	r.announce(c.id, c.sandbox, api.ContainerEventType_CONTAINER_STOPPED_EVENT)
}

// warn logs a failure that must not hide a change of state, and that nobody is waiting to hear of.
func (c *container) warn(err error) {
	if err != nil {
		slog.Warn("trouble with a container", "id", c.id, "err", err)
	}
}

// StopContainer sends the stop signal, and SIGKILL after the timeout. It returns when the container has exited.
func (r *Runtime) StopContainer(ctx context.Context, req *api.StopContainerRequest) (*api.StopContainerResponse, error) {
	c, err := r.container(req.ContainerId)
	if err != nil {
		return &api.StopContainerResponse{}, nil
	}
	return &api.StopContainerResponse{}, r.stopContainer(ctx, c, seconds(req.Timeout))
}

// seconds converts a timeout without overflow.
func seconds(n int64) time.Duration { return time.Duration(min(max(n, 0), 1<<32)) * time.Second }

func (r *Runtime) stopContainer(ctx context.Context, c *container, grace time.Duration) error {
	c.ops.Lock()
	t := c.task
	if c.state() == api.ContainerState_CONTAINER_CREATED {
		r.finish(c, ending{128, "StartError", "the container was stopped before it started"})
	}
	c.ops.Unlock()
	if t == nil {
		return nil
	}
	if grace > 0 {
		if exited, err := c.signalAndWait(ctx, t, c.stopSignal, grace); exited || err != nil {
			return err
		}
	}
	const patience = 2 * time.Minute // for a process that is stuck in the kernel
	if exited, err := c.signalAndWait(ctx, t, os.Kill, patience); exited || err != nil {
		return err
	}
	return fmt.Errorf("the container %s is still there %v after SIGKILL", c.id, patience)
}

func (c *container) signalAndWait(ctx context.Context, t *task, signal os.Signal, limit time.Duration) (exited bool, err error) {
	if err := t.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return false, fmt.Errorf("signal the container %s: %w", c.id, err)
	}
	select {
	case <-c.exited:
		return true, nil
	case <-time.After(limit):
		return false, nil
	case <-ctx.Done():
		return false, status.FromContextError(ctx.Err()).Err()
	}
}

// running returns the task of a container that runs.
func (r *Runtime) running(id string) (*container, *task, error) {
	c, err := r.container(id)
	if err != nil {
		return nil, nil, err
	}
	c.ops.Lock()
	defer c.ops.Unlock()
	if c.task == nil {
		return nil, nil, status.Errorf(codes.FailedPrecondition, "the container %s is not running", id)
	}
	return c, c.task, nil
}

// ReopenContainerLog goes on in a new log file, after the caller has rotated the old one.
func (r *Runtime) ReopenContainerLog(_ context.Context, req *api.ReopenContainerLogRequest) (*api.ReopenContainerLogResponse, error) {
	_, t, err := r.running(req.ContainerId)
	if err != nil {
		return nil, err
	}
	return &api.ReopenContainerLogResponse{}, t.log.Reopen()
}
