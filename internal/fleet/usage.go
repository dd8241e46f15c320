package fleet

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/node/usage"
	"github.com/proa-run/proa/internal/tunnel"
)

const (
	// UsagePath is the agent's route to its [Report].
	UsagePath     = "/usage"
	usageInterval = 5 * time.Second
)

// Report is what a node and its pods use. A static pod has the UID of its mirror.
type Report struct {
	Node *usage.NodeSample             `json:"node"`
	Pods map[types.UID]usage.PodSample `json:"pods"`
}

// ReportOf returns the agent's handler.
func ReportOf(source usage.Source, node string, pods func() []*corev1.Pod) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		report := Report{Pods: map[types.UID]usage.PodSample{}}
		if sample, ok := source.Node(node); ok {
			report.Node = &sample
		}
		for _, pod := range pods() {
			if sample, ok := source.Pod(pod); ok {
				report.Pods[pod.UID] = sample
			}
		}
		send(w, report)
	}
}

// Usage is the [usage.Source] of the agents that are connected.
type Usage struct{ reports sync.Map }

// follow returns when the agent's connection or ctx ends.
func (u *Usage) follow(ctx context.Context, node string, agent *tunnel.Agent) {
	defer u.reports.Delete(node)
	for {
		var report Report
		if text, err := agent.Call(ctx, http.MethodGet, UsagePath); err == nil && json.Unmarshal(text, &report) == nil {
			u.reports.Store(node, report)
		}
		select {
		case <-ctx.Done():
			return
		case <-agent.CloseChan():
			return
		case <-time.After(usageInterval):
		}
	}
}

func (u *Usage) report(node string) Report {
	found, _ := u.reports.Load(node)
	report, _ := found.(Report)
	return report
}

// Pod implements [usage.Source].
func (u *Usage) Pod(pod *corev1.Pod) (usage.PodSample, bool) {
	sample, ok := u.report(pod.Spec.NodeName).Pods[pod.UID]
	return sample, ok
}

// Node implements [usage.Source].
func (u *Usage) Node(name string) (usage.NodeSample, bool) {
	sample := u.report(name).Node
	return ptr.Deref(sample, usage.NodeSample{}), sample != nil
}
