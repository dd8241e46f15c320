// Package podlog serves the kubelet's route for container logs, from files in the CRI's format.
package podlog

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/lifecycle"
)

// Log is the open log of one run of a container.
type Log interface {
	io.ReadSeekCloser
	// Wait blocks until there may be more to read. It returns false once the run has ended or ctx has.
	Wait(ctx context.Context) bool
}

// Node is what the route needs of a node.
type Node interface {
	// Pod returns a pod of this node.
	Pod(key client.Key) (*corev1.Pod, bool)
	// OpenLog opens the log of the run that has this ID in the pod's status. Wait is called only to follow.
	OpenLog(ctx context.Context, pod *corev1.Pod, containerID string, follow bool) (Log, error)
	Now() time.Time
}

// Handler serves GET /containerLogs/{namespace}/{pod}/{container}.
func Handler(node Node) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if code, err := serve(w, r, node); err != nil {
			http.Error(w, err.Error(), code)
		}
	})
	return mux
}

func serve(w http.ResponseWriter, r *http.Request, node Node) (code int, err error) {
	o, err := parseOptions(r.URL.Query(), node.Now())
	if err != nil {
		return http.StatusBadRequest, err
	}
	key := client.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
	pod, ok := node.Pod(key)
	if !ok {
		return http.StatusNotFound, fmt.Errorf("pod %q is not on this node", key)
	}
	id, err := chooseRun(pod, r.PathValue("container"), o.previous)
	if err != nil {
		return http.StatusBadRequest, err
	}
	log, err := node.OpenLog(r.Context(), pod, id, o.follow)
	if err != nil {
		return http.StatusInternalServerError, fmt.Errorf("the log of container %q in pod %q cannot be read: %w", r.PathValue("container"), pod.Name, err)
	}
	defer func() { _ = log.Close() }()
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	wait := func() bool {
		_ = http.NewResponseController(w).Flush() // a client that has left ends the context
		return log.Wait(r.Context())
	}
	if err := copyLog(w, log, o, wait); err != nil {
		return http.StatusInternalServerError, fmt.Errorf("the log broke off: %w", err)
	}
	return http.StatusOK, nil
}

// chooseRun returns the ID of the run whose log is asked for.
func chooseRun(pod *corev1.Pod, container string, previous bool) (string, error) {
	status := lifecycle.StatusOf(&pod.Status, container)
	if status == nil {
		return "", fmt.Errorf("container %q in pod %q is not available", container, pod.Name)
	}
	switch last := status.LastTerminationState.Terminated; {
	case previous && last != nil:
		return last.ContainerID, nil
	case previous:
		return "", fmt.Errorf("previous terminated container %q in pod %q not found", container, pod.Name)
	case status.ContainerID != "":
		return status.ContainerID, nil
	case status.State.Waiting != nil:
		return "", fmt.Errorf("container %q in pod %q is waiting to start: %s", container, pod.Name, status.State.Waiting.Reason)
	}
	return "", fmt.Errorf("container %q in pod %q never ran", container, pod.Name)
}
