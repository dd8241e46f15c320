// Package node_test runs pods on simulated nodes, through the API.
package node_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/test/rig"
)

const patience = 2 * time.Minute

// user is one test's view of a cluster. Its pods are bound to one node.
type user struct {
	*testing.T
	api  kubernetes.Interface
	node string
}

func newUser(t *testing.T, c *cluster.Cluster, node string) user {
	config := c.RESTConfig()
	config.QPS = -1
	return user{t, must(kubernetes.NewForConfig(config))(t), node}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (u user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

// until waits for get to return text that holds every one of want.
func (u user) until(get func() string, want ...string) {
	u.Helper()
	u.poll(get, fmt.Sprintf("text with %q", want), func(got string) bool {
		return !slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(got, part) })
	})
}

func (u user) poll(get func() string, want string, good func(string) bool) {
	u.Helper()
	deadline := time.Now().Add(patience)
	for got := get(); !good(got); got = get() {
		if time.Now().After(deadline) {
			u.Fatalf("got %q, want %s", got, want)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (u user) pods() typed.PodInterface { return u.api.CoreV1().Pods(metav1.NamespaceDefault) }

// pod is a pod that a test has created.
type pod struct {
	user
	name string
}

// run creates a pod from its spec in YAML, and from annotations given as KEY=VALUE.
func (u user) run(spec string, annotations ...string) pod {
	u.Helper()
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-", Annotations: pairs(annotations), Labels: map[string]string{"app": "test"}}}
	u.check(yaml.UnmarshalStrict([]byte(spec), &p.Spec))
	p.Spec.NodeName = u.node
	return pod{u, must(u.pods().Create(u.Context(), p, metav1.CreateOptions{}))(u).Name}
}

func pairs(list []string) map[string]string {
	m := map[string]string{}
	for _, pair := range list {
		key, value, _ := strings.Cut(pair, "=")
		m[key] = value
	}
	return m
}

func annotating(annotations ...string) string {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": pairs(annotations)}})
	return string(patch)
}

func (p pod) get() *corev1.Pod {
	p.Helper()
	return must(p.pods().Get(p.Context(), p.name, metav1.GetOptions{}))(p)
}

func (p pod) patch(patch string, subresource ...string) {
	p.Helper()
	must(p.pods().Patch(p.Context(), p.name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))(p)
}

func (p pod) delete(graceSeconds int64) {
	p.Helper()
	p.check(p.pods().Delete(p.Context(), p.name, *metav1.NewDeleteOptions(graceSeconds)))
}

func (p pod) summary() string {
	stored, err := p.pods().Get(p.Context(), p.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "gone"
	}
	p.check(err)
	return rig.Summary(stored.Status)
}

func (p pod) await(summary string) pod {
	p.Helper()
	p.poll(p.summary, fmt.Sprintf("%q", summary), func(got string) bool { return got == summary })
	return p
}

// events is a line "REASON: MESSAGE" for each Event.
func (p pod) events() string {
	options := metav1.ListOptions{FieldSelector: "involvedObject.name=" + p.name}
	var lines []string
	for _, e := range must(p.api.CoreV1().Events(metav1.NamespaceDefault).List(p.Context(), options))(p).Items {
		lines = append(lines, e.Reason+": "+e.Message)
	}
	return strings.Join(lines, "\n")
}

func (u user) equal(what, got, want string) {
	u.Helper()
	if got != want {
		u.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (u user) getNode() *corev1.Node {
	u.Helper()
	return must(u.api.CoreV1().Nodes().Get(u.Context(), u.node, metav1.GetOptions{}))(u)
}

func (u user) patchNode(patch string, subresource ...string) {
	u.Helper()
	must(u.api.CoreV1().Nodes().Patch(u.Context(), u.node, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))(u)
}

// nodeReady is the Ready condition's status and message.
func (u user) nodeReady() string {
	for _, c := range u.getNode().Status.Conditions {
		if c.Type == corev1.NodeReady {
			return string(c.Status) + ": " + c.Message
		}
	}
	return "no condition"
}

// The patches with which the node controller marks a silent node and its pods.
const (
	markUnknown = `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`
	markUnready = `{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`
)
