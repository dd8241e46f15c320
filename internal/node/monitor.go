package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/probe"
)

// monitor is the probes of one run.
type monitor struct {
	*probe.Monitor
	stop context.CancelFunc
}

func (w *worker) target(m lifecycle.Member, id, podIP string) probe.Target {
	return probe.Target{Runtime: w.runtime, Container: m.Container, ID: id, PodIP: podIP}
}

// monitor keeps the container's probes on its latest run while that runs, and returns their
// verdict. They carry on from the pod's status, so a restart of the agent changes no readiness.
func (w *worker) monitor(pod *corev1.Pod, m lifecycle.Member, c, recalled lifecycle.Container, podIP string) probe.Verdict {
	current := w.monitors[m.Name]
	if current != nil {
		same := c.Latest != nil && current.Target.ID == runtimeID(c.Latest.ID)
		if !same || !c.Running() {
			current.stop()
		}
		if same {
			return current.Verdict()
		}
		delete(w.monitors, m.Name)
	}
	if !c.Running() {
		return probe.Verdict{}
	}
	var known probe.Verdict
	if recalled.Running() && recalled.Latest.ID == c.Latest.ID {
		known = probe.Verdict{Started: recalled.Started, Ready: recalled.Ready}
	}
	ctx, stop := context.WithCancel(w.ctx)
	current = &monitor{stop: stop, Monitor: &probe.Monitor{
		Target: w.target(m, runtimeID(c.Latest.ID), podIP), StartedAt: c.Latest.StartedAt, Clock: w.env.Clock,
		Changed: w.wake,
		Failed:  func(message string) { w.warn(pod, m.FieldPath(), "Unhealthy", message) },
	}}
	current.Start(ctx, w.env.Go, known)
	w.monitors[m.Name] = current
	return current.Verdict()
}
