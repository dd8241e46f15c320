package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/crispec"
	"github.com/proa-run/proa/internal/node/podlog"
)

// logs is the agent as a [podlog.Node].
type logs struct{ *session }

func (l logs) Now() time.Time { return l.env.Clock.Now() }

func (l logs) Pod(key client.Key) (*corev1.Pod, bool) {
	pod, exists := l.pods.Get(key)
	return pod, exists && pod.Spec.NodeName == l.Name
}

func (l logs) OpenLog(ctx context.Context, pod *corev1.Pod, containerID string, follow bool) (podlog.Log, error) {
	log := &logFile{session: l.session, id: runtimeID(containerID), exited: l.exits.next()}
	answer, err := l.runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: log.id})
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	// Whoever may write a pod's status must not gain the logs of another pod by it.
	if answer.GetStatus().GetLabels()[crispec.PodUIDLabel] != string(pod.UID) {
		return nil, errors.New("the pod's status names a container of another pod")
	}
	if log.File, err = os.Open(answer.Status.LogPath); err != nil {
		return nil, err
	}
	if follow && answer.Status.State == cri.ContainerState_CONTAINER_RUNNING {
		if log.writes, err = fsnotify.NewWatcher(); err == nil {
			err = log.writes.Add(answer.Status.LogPath)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("following it: %w", err), log.Close())
		}
	}
	return log, nil
}

// logFile is the open log of one run.
type logFile struct {
	*os.File
	session *session
	id      string
	// writes is nil unless the log is followed and may grow.
	writes *fsnotify.Watcher
	// exited is closed when some container has stopped since this one was last seen running.
	exited <-chan struct{}
}

func (f *logFile) Wait(ctx context.Context) bool {
	if f.writes == nil {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-f.writes.Events:
		return true
	case <-f.writes.Errors: // events were lost, so there is more to read
		return true
	case <-f.exited:
		f.exited = f.session.exits.next()
		answer, err := f.session.runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: f.id})
		return err == nil && answer.GetStatus().GetState() == cri.ContainerState_CONTAINER_RUNNING
	}
}

func (f *logFile) Close() error {
	if f.writes == nil {
		return f.File.Close()
	}
	return errors.Join(f.writes.Close(), f.File.Close())
}
