package simulated

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/podlog"
)

// Handler serves the kubelet's log route for every node of the fleet. A container's log is one
// line, which says that it is simulated.
func (f *Fleet) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/containerLogs/") {
			http.Error(w, "the node is simulated: its pods run no process, and it serves only their logs", http.StatusBadRequest)
			return
		}
		podlog.Handler(logs{f}).ServeHTTP(w, r)
	})
}

// logs is the fleet as a [podlog.Node].
type logs struct{ *Fleet }

func (l logs) Now() time.Time { return l.config.Clock.Now() }

func (l logs) Pod(key client.Key) (*corev1.Pod, bool) { return l.pods.Get(key) }

func (l logs) OpenLog(_ context.Context, pod *corev1.Pod, id string, _ bool) (podlog.Log, error) {
	if _, live := l.liveNode(pod.Spec.NodeName); !live {
		return nil, errors.New("its node is stopped")
	}
	run := findRun(pod, id)
	if run == nil {
		return nil, errors.New("the pod's status does not show that run")
	}
	line := podlog.Line(run.StartedAt, "This container is simulated: no process runs.")
	return runLog{strings.NewReader(line), l.pods, pod, id}, nil
}

func findRun(pod *corev1.Pod, id string) *lifecycle.Run {
	for _, c := range lifecycle.Recall(pod).Containers {
		for _, run := range []*lifecycle.Run{c.Latest, c.Previous} {
			if run != nil && run.ID == id {
				return run
			}
		}
	}
	return nil
}

type runLog struct {
	*strings.Reader
	pods client.Typed[*corev1.Pod]
	pod  *corev1.Pod
	id   string
}

func (runLog) Close() error { return nil }

// Wait returns when the run ends, as nothing more is ever written.
func (l runLog) Wait(ctx context.Context) bool {
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	check := func(_, _ *corev1.Pod) {
		if pod, exists := l.pods.Get(client.KeyOf(l.pod)); !exists {
			ended()
		} else if run := findRun(pod, l.id); run == nil || run.Exit != nil {
			ended()
		}
	}
	q := client.Named(l.pod.Name)
	q.Namespace = l.pod.Namespace
	if l.pods.Watch(ctx, q, check) == nil {
		check(nil, nil) // the pod may have gone before the watch began
		<-ctx.Done()
	}
	return false
}
