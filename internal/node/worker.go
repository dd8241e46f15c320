package node

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/podenv"
	"github.com/proa-run/proa/internal/node/volume"
)

// worker is the agent's memory of one pod. Only the pod's turn in the work loop touches its maps,
// so it needs no lock; tasks and probes hand their results over by asking for another turn.
type worker struct {
	*session
	uid types.UID
	// ctx bounds the pod's tasks, probes and watches. release ends it.
	ctx     context.Context
	release context.CancelFunc

	// These are keyed by a container's name, or by sandboxSlot.
	tasks    map[string]*task
	setbacks map[string]*setback
	monitors map[string]*monitor
	// stopping holds the ID of the latest run that was asked to stop.
	stopping map[string]string

	watchingVolumes bool
	// complaints holds the last message of each warning that every turn would otherwise repeat.
	complaints map[string]string
	// endBy is when the grace period of an ending pod runs out.
	endBy time.Time
}

func newWorker(ctx context.Context, s *session, uid types.UID) *worker {
	w := &worker{
		session: s, uid: uid,
		tasks: map[string]*task{}, setbacks: map[string]*setback{}, monitors: map[string]*monitor{},
		stopping: map[string]string{}, complaints: map[string]string{},
	}
	w.ctx, w.release = context.WithCancel(ctx)
	return w
}

func (w *worker) dir() string    { return filepath.Join(w.podsDir(), string(w.uid)) }
func (w *worker) logDir() string { return filepath.Join(w.dir(), "logs") }

// runDir holds the files that the agent mounts into one run of a container.
func (w *worker) runDir(container string, attempt uint32) string {
	return filepath.Join(w.dir(), "containers", container, strconv.FormatUint(uint64(attempt), 10))
}

// wake asks for another turn.
func (w *worker) wake() { w.podLoop.Add(w.uid) }

// turn is one look at a pod. Tasks keep it after the turn has ended, so it never changes.
type turn struct {
	pod   *corev1.Pod
	inv   inventory
	state lifecycle.State
	now   time.Time
}

func (w *worker) volumes(t turn) volume.Set {
	return volume.Set{Dir: filepath.Join(w.dir(), "volumes"), Client: w.env.Client, Downward: w.downward(t)}
}

func (w *worker) downward(t turn) podenv.Downward {
	return podenv.Downward{Pod: t.pod, HostIP: t.state.HostIP, PodIP: t.state.PodIP, Allocatable: w.machine.capacity}
}

// sync observes the pod, carries out the plan's next step and reports.
func (w *worker) sync(ctx context.Context, pod *corev1.Pod) (err error) {
	if w.version.Load() == nil { // every pod gets a turn when the runtime first answers
		return nil
	}
	t := turn{pod: pod}
	if t.inv, err = w.takeInventory(ctx); err != nil {
		return err
	}
	if t.state, err = w.observe(ctx, pod, t.inv); err != nil {
		return err
	}
	t.now = w.env.Clock.Now()
	step := lifecycle.Plan(pod, t.state, t.now)
	w.podLoop.AddAt(w.uid, step.Wake)
	if step.Ending {
		err = w.windDown(ctx, t, step)
	} else {
		err = w.advance(ctx, t, step)
	}
	if err := errors.Join(err, w.report.PodStatus(ctx, pod, lifecycle.Status(pod, t.state, t.now))); err != nil || !step.Over {
		return err
	}
	return w.finish(ctx, t)
}

// advance carries out a step for a pod that is meant to run.
func (w *worker) advance(ctx context.Context, t turn, step lifecycle.Step) error {
	if !w.watchingVolumes {
		if err := w.volumes(t).Watch(w.ctx, w.wake); err != nil {
			return err
		}
		w.watchingVolumes = true
	}
	if t.state.Sandbox {
		if err := w.volumes(t).Refresh(); err != nil {
			w.complain(t.pod, "", "FailedMount", "", err.Error())
		}
	}
	if step.StartSandbox && w.due(t, sandboxSlot) {
		w.launch(t, sandboxSlot, &task{}, func(ctx context.Context) error { return w.startSandbox(ctx, t) })
	}
	for _, start := range step.Start {
		if w.due(t, start.Name) {
			pulls := w.pullHistory(start)
			w.launch(t, start.Name, &task{start: &start}, func(ctx context.Context) error { return w.startContainer(ctx, t, start, pulls) })
		}
	}
	for _, stop := range step.Stop {
		w.requestStop(t, stop, t.now.Add(w.gracePeriod(t.pod, stop.Name)))
	}
	for _, m := range step.BackingOff {
		w.complain(t.pod, m.FieldPath(), "BackOff", t.state.Containers[m.Name].Latest.ID, "Back-off restarting failed container "+m.Name)
	}
	return w.prune(ctx, t.inv)
}

// complain warns once for each occasion and message.
func (w *worker) complain(pod *corev1.Pod, fieldPath, reason, occasion, message string) {
	if key := reason + fieldPath; w.complaints[key] != occasion+message {
		w.complaints[key] = occasion + message
		w.warn(pod, fieldPath, reason, message)
	}
}

// windDown carries out a step for a pod that is ending. A second deletion can shorten its grace.
func (w *worker) windDown(ctx context.Context, t turn, step lifecycle.Step) error {
	if by := t.now.Add(lifecycle.GracePeriod(t.pod)); w.endBy.IsZero() || by.Before(w.endBy) {
		w.endBy = by
	}
	for _, task := range w.tasks {
		if task.stopBy.IsZero() || task.stopBy.After(w.endBy) {
			task.cancel()
		}
	}
	for _, stop := range step.Stop {
		w.requestStop(t, stop, w.endBy)
	}
	if !step.StopSandbox {
		return nil
	}
	if err := w.stopSandbox(ctx, t.inv.sandbox().GetId()); err != nil {
		return err
	}
	w.wake()
	return nil
}

// finish frees what a pod that is over, and whose status says so, no longer needs. Its logs stay
// until it is deleted.
func (w *worker) finish(ctx context.Context, t turn) error {
	if t.pod.DeletionTimestamp == nil {
		return volume.Remove(w.volumes(t).Dir)
	}
	if err := w.removeAll(ctx, t.inv); err != nil {
		return err
	}
	return w.report.ReleasePod(ctx, t.pod)
}
