package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/network/relay"
	"github.com/proa-run/proa/internal/node/crispec"
	"github.com/proa-run/proa/internal/node/podlog"
)

// Handler serves the kubelet's routes. Its caller decides who may use them.
func (a *Agent) Handler() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(*session, http.ResponseWriter, *http.Request)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if s := a.running.Load(); s != nil {
				serve(s, w, r)
			} else {
				http.Error(w, "the node's agent is not running", http.StatusServiceUnavailable)
			}
		})
	}
	handle("/containerLogs/", func(s *session, w http.ResponseWriter, r *http.Request) { podlog.Handler(logs{s}).ServeHTTP(w, r) })
	handle("/exec/{namespace}/{pod}/{container}", stream((*session).exec))
	handle("/attach/{namespace}/{pod}/{container}", stream((*session).attach))
	handle("/portForward/{namespace}/{pod}", stream((*session).portForward))
	handle("GET /stats/summary", (*session).serveSummary)
	handle("GET /metrics/resource", (*session).serveMetrics)
	handle("GET /healthz", func(_ *session, w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	handle("GET /pods", func(s *session, w http.ResponseWriter, _ *http.Request) {
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		for _, pod := range s.allPods() {
			list.Items = append(list.Items, *pod)
		}
		sendJSON(w, list)
	})
	return mux
}

func sendJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// offer is a runtime's word of where a stream is served.
type offer interface{ GetUrl() string }

// stream asks the runtime for a stream of a pod, and joins the client to it.
func stream(ask func(*session, *http.Request, *corev1.Pod) (offer, error)) func(*session, http.ResponseWriter, *http.Request) {
	return func(s *session, w http.ResponseWriter, r *http.Request) {
		key := client.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
		pod, exists := s.podNamed(key)
		if !exists {
			http.Error(w, fmt.Sprintf("pod %q is not on this node", key), http.StatusNotFound)
			return
		}
		offered, err := ask(s, r, pod)
		var location *url.URL
		if err == nil {
			location, err = url.Parse(offered.GetUrl())
		}
		if err != nil {
			http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
			return
		}
		relay.Upgrade(w, r, location, &http.Transport{})
	}
}

// runningID asks the runtime, so that a postStart hook that hangs can be looked into.
func (s *session) runningID(r *http.Request, pod *corev1.Pod) (string, error) {
	name := r.PathValue("container")
	answer, err := s.runtime.ListContainers(r.Context(), &cri.ListContainersRequest{Filter: &cri.ContainerFilter{
		State:         &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{crispec.PodUIDLabel: string(pod.UID), crispec.ContainerLabel: name},
	}})
	if len(answer.GetContainers()) == 0 {
		return "", cmp.Or(err, fmt.Errorf("container not found (%q): it is not running", name))
	}
	return answer.Containers[0].Id, nil
}

func (s *session) exec(r *http.Request, pod *corev1.Pod) (offer, error) {
	id, err := s.runningID(r, pod)
	if err != nil {
		return nil, err
	}
	on := relay.StreamsOf(r.URL.Query())
	return s.runtime.Exec(r.Context(), &cri.ExecRequest{
		ContainerId: id, Cmd: r.URL.Query()[corev1.ExecCommandParam], Stdin: on.Input, Stdout: on.Output, Stderr: on.Error, Tty: on.TTY,
	})
}

func (s *session) attach(r *http.Request, pod *corev1.Pod) (offer, error) {
	id, err := s.runningID(r, pod)
	if err != nil {
		return nil, err
	}
	on := relay.StreamsOf(r.URL.Query())
	return s.runtime.Attach(r.Context(), &cri.AttachRequest{ContainerId: id, Stdin: on.Input, Stdout: on.Output, Stderr: on.Error, Tty: on.TTY})
}

func (s *session) portForward(r *http.Request, pod *corev1.Pod) (offer, error) {
	request := &cri.PortForwardRequest{}
	for port := range strings.FieldsFuncSeq(strings.Join(r.URL.Query()[corev1.PortHeader], ","), func(c rune) bool { return c == ',' }) {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("%q is not a port", port)
		}
		request.Port = append(request.Port, int32(number))
	}
	answer, err := s.runtime.ListPodSandbox(r.Context(), &cri.ListPodSandboxRequest{Filter: &cri.PodSandboxFilter{
		State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY}, LabelSelector: map[string]string{crispec.PodUIDLabel: string(pod.UID)},
	}})
	if len(answer.GetItems()) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("pod %q is not running", pod.Name))
	}
	request.PodSandboxId = answer.Items[0].Id
	return s.runtime.PortForward(r.Context(), request)
}
