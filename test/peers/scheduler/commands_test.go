//go:build peers

package scheduler_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/explain"
	"github.com/proa-run/proa/test/upstream"
)

const proa = "../../../bin/proa"

func (p peer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.Context(), program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+p.Kubeconfig, "KUBECACHEDIR="+p.TempDir())
	return cmd
}

// run checks a command's exit code, and that its output holds some words.
func (p peer) run(line string, code int, words ...string) string {
	p.Helper()
	cmd := p.command(proa, strings.Fields(line)...)
	out, err := cmd.CombinedOutput()
	if p.Logf("$ proa %s\n%s", line, out); cmd.ProcessState.ExitCode() != code {
		p.Errorf("it ended with %v, not with %d", err, code)
	}
	for _, word := range words {
		if !strings.Contains(string(out), word) {
			p.Errorf("%q is missing", word)
		}
	}
	return string(out)
}

func (p peer) daemon(program string, args ...string) {
	cmd := p.command(program, args...)
	cmd.Stderr = p.Output()
	must(0, cmd.Start())
	p.Cleanup(func() { _ = cmd.Wait() })
}

func TestTheCommandsWorkOnUpstream(t *testing.T) {
	example := buildExample(t)
	p := start(t, upstream.Options{Scheduler: true})
	for name, price := range map[string]string{"dear": "90", "cheap": "10"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, "example.com/price": price}}}
		node.Status.Capacity = corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("10")}
		p.addNode(node)
	}
	p.run("kubectl apply -f testdata/cluster.yaml", 0)
	p.answer("default", "large")
	p.run("why pod/large", 0, "cheap: needs 4 CPU, 3 free of 4", "from 4 to 3", "The cluster says: 0/2 nodes are available: 2 Insufficient cpu")
	var answer explain.Why
	if must(0, json.Unmarshal([]byte(p.run("why large -o json --kubeconfig "+p.Kubeconfig, 0)), &answer)); answer.Disagreement != "" || len(answer.Groups[0].Nodes) != 2 {
		t.Errorf("the answer is %+v", answer)
	}
	p.run("why pod/resident", 0, "*dear", "NodeResourcesFit")
	p.run("why pod/large --as reader", 0, "needs 4 CPU", "only in the namespace default: pods", "may not list: namespaces, persistentvolumes")
	p.run("why pod/large --as nobody", 1, "forbidden")
	p.run("whatif --drain dear", 0, "replicaset/resident from dear on cheap")
	p.run("whatif --drain dear --drain cheap", 2, "Does not fit")
	p.run("whatif --add-nodes 1 --like dear", 0, "pod/large on new-1")
	p.run("whatif -f testdata/web.yaml", 2, "Placed: 4 pods", "Does not fit: 1 pod")

	p.daemon(proa, "scheduler")
	p.daemon(example)
	p.run(`kubectl run ours --image app --overrides {"spec":{"schedulerName":"proa-scheduler"}}`, 0)
	p.run(`kubectl run thrifty --image app --overrides {"spec":{"schedulerName":"thrifty"}}`, 0)
	for _, name := range []string{"ours", "thrifty"} {
		if got := p.answer("default", name); got.Spec.NodeName != "cheap" {
			t.Errorf("%s is on %q: %v", name, got.Spec.NodeName, got.Status.Conditions)
		}
	}
}
