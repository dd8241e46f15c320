//go:build peers

// Package scheduler_test holds proa's scheduler against upstream's, and runs it and its commands on upstream.
package scheduler_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/upstream"
)

// Both are installed before TestMain leaves the network.
var (
	_        = must(upstream.Program(context.Background(), "kube-apiserver"))
	promtool = must(upstream.DebianProgram(context.Background(), "promtool", "prometheus"))
)

func TestMain(m *testing.M) {
	isolate.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type peer struct {
	*testing.T
	*upstream.Cluster
	api *kubernetes.Clientset
}

func start(t *testing.T, options upstream.Options) peer {
	c := must(upstream.Start(t.Context(), t.TempDir(), options))
	t.Cleanup(c.Stop)
	return peer{t, c, kubernetes.NewForConfigOrDie(c.RESTConfig())}
}

// addNode creates a node, without the taint that admission gives every new one.
func (p peer) addNode(node *corev1.Node) *corev1.Node {
	nodes := p.api.CoreV1().Nodes()
	created := must(nodes.Create(p.Context(), node, metav1.CreateOptions{}))
	created.Spec.Taints, created.ResourceVersion = node.Spec.Taints, ""
	return must(nodes.Update(p.Context(), created, metav1.UpdateOptions{}))
}

// answer waits until a scheduler has bound a pod, or said that it cannot.
func (p peer) answer(namespace, name string) (pod *corev1.Pod) {
	clustertest.Eventually(p, name+" gets an answer", func() bool {
		pod = must(p.api.CoreV1().Pods(namespace).Get(p.Context(), name, metav1.GetOptions{}))
		return podstate.Condition(pod, corev1.PodScheduled) != nil
	})
	return pod
}

func TestAlertRules(t *testing.T) {
	if out, err := exec.Command(promtool, "test", "rules", "testdata/alerts.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// buildExample builds the example as a module of its own, which can import nothing internal.
func buildExample(t *testing.T) string {
	dir, root := t.TempDir(), must(filepath.Abs("../../.."))
	work := filepath.Join(dir, "go.work")
	must(0, os.WriteFile(work, []byte("go 1.26.8\nuse "+root+"\nuse "+root+"/examples/plugin\n"), 0o600))
	build := exec.Command("go", "build", "-o", dir, ".")
	build.Dir, build.Env = root+"/examples/plugin", append(os.Environ(), "GOWORK="+work)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(dir, "thrifty")
}
