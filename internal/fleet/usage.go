package fleet

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/loop"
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

// ReportOf returns what a node reports now.
func ReportOf(source usage.Source, node string, pods []*corev1.Pod) Report {
	report := Report{Pods: map[types.UID]usage.PodSample{}}
	if sample, ok := source.Node(node); ok {
		report.Node = &sample
	}
	for _, pod := range pods {
		if sample, ok := source.Pod(pod); ok {
			report.Pods[pod.UID] = sample
		}
	}
	return report
}

// Usage is the [usage.Source] of the agents that are connected here, and of the other servers' nodes.
type Usage struct {
	reports   sync.Map
	elsewhere atomic.Pointer[map[string]Report]
}

// follow returns when the agent's connection or ctx ends.
func (u *Usage) follow(ctx context.Context, node string, agent *tunnel.Agent) {
	defer u.reports.Delete(node)
	for {
		if report, err := tunnel.Ask[Report](ctx, agent.Remote, http.MethodGet, UsagePath, nil); err == nil {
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

func (u *Usage) held() map[string]Report {
	all := map[string]Report{}
	for node, report := range u.reports.Range {
		all[node.(string)] = report.(Report)
	}
	return all
}

// GatherUsage is the [loop.Start] that asks the other servers for their nodes' reports.
func (f *Fleet) GatherUsage(ctx context.Context, env *loop.Env) error {
	env.Go(func() {
		for ctx.Err() == nil {
			round, cancel := context.WithTimeout(ctx, usageInterval)
			all := map[string]Report{}
			for _, answer := range tunnel.AskAll[map[string]Report](round, f.Peers(), http.MethodGet, usagePath, nil) {
				maps.Copy(all, ptr.Deref(answer, nil))
			}
			f.Usage.elsewhere.Store(&all)
			<-round.Done()
			cancel()
		}
	})
	return nil
}

func (u *Usage) report(node string) Report {
	if found, held := u.reports.Load(node); held {
		return found.(Report)
	}
	return ptr.Deref(u.elsewhere.Load(), nil)[node]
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
