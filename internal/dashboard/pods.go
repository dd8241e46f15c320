package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/explain/diagnose"
	"github.com/proa-run/proa/internal/screen"
)

// health is how something is, in a word that the page has a colour for.
type health string

const (
	well    health = "well"
	waiting health = "waiting"
	unwell  health = "unwell"
	done    health = "done"
)

func (h health) unwell() bool { return h == unwell || h == waiting }

type podRow struct {
	diagnose.Ref
	Health   health `json:"health"`
	Status   string `json:"status"`
	Restarts int32  `json:"restarts"`
	Node     string `json:"node"`
}

func (p podRow) words() string { return p.Namespace + "/" + p.Name + " " + p.Status + " " + p.Node }
func (p podRow) unwell() bool  { return p.Health.unwell() }

func rowOfPod(pod *corev1.Pod) podRow {
	row := podRow{Ref: diagnose.RefOf(pod), Health: waiting, Status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), Node: pod.Spec.NodeName}
	var trouble string
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for _, c := range statuses {
			if row.Restarts += c.RestartCount; c.State.Waiting != nil && c.State.Waiting.Reason != "ContainerCreating" && c.State.Waiting.Reason != "PodInitializing" {
				trouble = cmp.Or(trouble, c.State.Waiting.Reason)
			} else if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
				trouble = cmp.Or(trouble, end.Reason)
			}
		}
	}
	switch scheduled := podstate.Condition(pod, corev1.PodScheduled); {
	case pod.DeletionTimestamp != nil:
		row.Status = "Terminating"
	case pod.Status.Phase == corev1.PodSucceeded:
		row.Health = done
	case podstate.Ready(pod):
		row.Health = well
	case trouble != "" || pod.Status.Phase == corev1.PodFailed:
		row.Health, row.Status = unwell, cmp.Or(trouble, row.Status)
	case scheduled != nil && scheduled.Status == corev1.ConditionFalse:
		row.Health, row.Status = unwell, cmp.Or(scheduled.Reason, row.Status)
	case pod.Status.Phase == corev1.PodRunning:
		row.Status = "NotReady"
	}
	return row
}

func (s *Server) pods(ctx context.Context, query url.Values) (any, error) {
	var left unread
	var rows []podRow
	for _, obj := range s.list(ctx, podsResource, true, &left) {
		rows = append(rows, rowOfPod(obj.(*corev1.Pod)))
	}
	return tabulate(rows, query, left), nil
}

const logLines = 500

type log struct {
	Containers []string `json:"containers"`
	Container  string   `json:"container"`
	Lines      []string `json:"lines"`
	// Failure is why there are no lines. Another container may still have some.
	Failure string `json:"failure,omitempty"`
}

func (s *Server) log(ctx context.Context, query url.Values) (any, error) {
	key := client.Key{Namespace: query.Get("namespace"), Name: query.Get("name")}
	if key.Namespace == "" || key.Name == "" {
		return nil, errors.New("a log needs a pod's namespace and name")
	}
	obj, err := s.reader.Get(ctx, podsResource, key)
	if err != nil {
		return nil, err
	}
	answer := log{Lines: []string{}}
	for _, c := range slices.Concat(obj.(*corev1.Pod).Spec.Containers, obj.(*corev1.Pod).Spec.InitContainers) {
		answer.Containers = append(answer.Containers, c.Name)
	}
	answer.Container = cmp.Or(query.Get("container"), answer.Containers[0])
	ctx, cancel := context.WithTimeout(ctx, longestWait/2)
	defer cancel()
	lines, err := s.reader.Log(ctx, key, answer.Container, query.Get("previous") == "true", logLines)
	for _, line := range lines {
		answer.Lines = append(answer.Lines, screen.Plain(line))
	}
	if err != nil {
		answer.Failure = err.Error()
	}
	return answer, nil
}
