package dashboard

import (
	"context"
	"fmt"
	"net/url"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/explain/diagnose"
	"github.com/proa-run/proa/internal/screen"
)

type count struct {
	Well int `json:"well"`
	All  int `json:"all"`
}

func (c *count) add(h health) {
	if c.All++; !h.unwell() {
		c.Well++
	}
}

type summary struct {
	Server    string `json:"server"`
	Namespace string `json:"namespace,omitempty"`
	Nodes     count  `json:"nodes"`
	Workloads count  `json:"workloads"`
	Pods      count  `json:"pods"`
}

// summary is always on the page, so it is what notices that the cluster has gone.
func (s *Server) summary(ctx context.Context, _ url.Values) (any, error) {
	if err := s.reader.Ping(ctx); err != nil {
		return nil, fmt.Errorf("the cluster does not answer, and this is how it last was: %w", err)
	}
	sum := summary{Server: s.reader.Host, Namespace: s.Namespace}
	for _, row := range s.workloadRows(ctx, new(unread)) {
		sum.Workloads.add(row.Health)
	}
	for _, node := range s.list(ctx, nodesResource, false, new(unread)) {
		sum.Nodes.add(rowOfNode(node.(*corev1.Node)).Health)
	}
	for _, pod := range s.list(ctx, podsResource, true, new(unread)) {
		sum.Pods.add(rowOfPod(pod.(*corev1.Pod)).Health)
	}
	return sum, nil
}

// why is `proa why`, of an object or of everything.
func (s *Server) why(ctx context.Context, query url.Values) (any, error) {
	q := diagnose.Question{Namespace: s.Namespace, SchedulerConfig: s.SchedulerConfig}
	if query.Has("kind") {
		q.Target, q.Namespace = query.Get("kind")+"."+query.Get("group")+"/"+query.Get("name"), query.Get("namespace")
	}
	answer, err := diagnose.Ask(ctx, s.reader, q)
	if err != nil {
		return nil, err
	}
	for _, c := range answer.Causes {
		for i, line := range c.Log {
			c.Log[i] = screen.Plain(line)
		}
	}
	return answer, nil
}
