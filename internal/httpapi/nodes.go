package httpapi

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var pods = coreVersion.WithResource("pods")

func (s *Server) podLog(c *call) error {
	if c.Verb != "get" {
		return errNoSuchMethod
	}
	pod, err := s.pod(c)
	if err != nil {
		return err
	}
	container, err := chooseContainer(pod, c.query.Get("container"))
	if err != nil {
		return err
	}
	if pod.Spec.NodeName == "" {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	c.query.Del("container")
	return s.askNode(c, pod.Spec.NodeName, &url.URL{Path: "/containerLogs/" + pod.Namespace + "/" + pod.Name + "/" + container, RawQuery: c.query.Encode()})
}

func (s *Server) pod(c *call) (*corev1.Pod, error) {
	item, err := s.Registry.Endpoint(pods, "").Get(c.r.Context(), c.registryRequest(), "")
	pod, _ := item.Object.(*corev1.Pod)
	return pod, err
}

func chooseContainer(pod *corev1.Pod, asked string) (string, error) {
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Name)
	}
	switch {
	case asked == "" && len(pod.Spec.Containers) == 1:
		return names[0], nil
	case asked == "":
		return "", apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", pod.Name, names))
	case !slices.Contains(names, asked):
		return "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s, choose one of: %v", asked, pod.Name, names))
	}
	return asked, nil
}

// askNode passes the call on to a node.
func (s *Server) askNode(c *call, node string, route *url.URL) error {
	handler, err := s.reach(c.r.Context(), node)
	if err != nil {
		return err
	}
	r := c.r.Clone(c.r.Context())
	r.URL, r.RequestURI = route, route.RequestURI()
	answer := &nodeAnswer{response: &c.w}
	handler.ServeHTTP(answer, r)
	if answer.refused == 0 {
		return nil
	}
	refusal := apierrors.NewGenericServerResponse(answer.refused, c.Verb, corev1.Resource(c.Resource), c.Name, "", 0, false)
	refusal.ErrStatus.Message = strings.TrimSpace(answer.cause.String())
	return refusal
}

// nodeAnswer holds back a node's refusal, which is plain text, so that it can become a Status.
type nodeAnswer struct {
	*response
	refused int
	cause   bytes.Buffer
}

func (a *nodeAnswer) WriteHeader(code int) {
	if code >= http.StatusBadRequest && a.code == 0 {
		a.refused = code
	} else {
		a.response.WriteHeader(code)
	}
}

func (a *nodeAnswer) Write(data []byte) (int, error) {
	if a.refused != 0 {
		const maxCause = 4096
		a.cause.Write(data[:min(len(data), maxCause-a.cause.Len())])
		return len(data), nil
	}
	return a.response.Write(data)
}

func (a *nodeAnswer) Flush() {
	if a.refused == 0 {
		a.response.WriteHeader(http.StatusOK)
		a.response.Flush()
	}
}
