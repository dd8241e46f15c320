//go:build linux

package node

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// scenario is an entry of a file in testdata. In its text, {home} is a folder of its own on the host,
// {node} the node's name and {namespace} its namespace.
type scenario struct {
	Name string
	// Except lists the systems that cannot run it. Those that need a machine of their own say Only: vm.
	Except []string
	Only   string
	// With are objects to apply first.
	With []json.RawMessage
	// Pod is a spec as [cluster.run] takes it. The pod's name is "pod".
	Pod json.RawMessage
	// Then is what to do and to wait for.
	Then []step
}

// step does those of these that are set, in this order.
type step struct {
	Apply json.RawMessage
	// Patch changes the pod, or its subresource Of.
	Patch json.RawMessage
	Of    string
	// Delete holds the pod with a finalizer, so that its last status can be read.
	Delete bool
	// Kubectl runs once with the Input, and Prints so much.
	Kubectl       []string
	Input, Prints string
	// Raw is a path below the namespace that soon Prints so much.
	Raw string
	// Status is a [rig.Summary].
	Status string
	// Logs are those of the container main, unless Options say otherwise.
	Logs    *string
	Options corev1.PodLogOptions
	Event   string
	// Fields maps paths in the pod to their values.
	Fields map[string]string
}

func TestScenariosOnProa(t *testing.T) { newCluster(t).up().play("proa") }

// play runs the scenarios, many at once, and returns the last awaited status of each.
func (c *cluster) play(system string) map[string]corev1.PodStatus {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		statuses = map[string]corev1.PodStatus{}
	)
	group.SetLimit(together)
	c.await("True", func() string { return c.nodeField(`status.conditions.#(type=="Ready").status`) })
	node := c.nodeField("metadata.name")
	for _, file := range must(filepath.Glob("testdata/*.yaml")) {
		var all []json.RawMessage
		c.check(yaml.UnmarshalStrict(must(os.ReadFile(file)), &all))
		for i, text := range all {
			own := *c
			own.namespace = fmt.Sprint(strings.TrimSuffix(filepath.Base(file), ".yaml"), "-", i)
			home := filepath.Dir(c.writeFile(own.namespace+"/greeting", "from the host"))
			var s scenario
			c.check(yaml.UnmarshalStrict([]byte(strings.NewReplacer("{home}", home, "{node}", node, "{namespace}", own.namespace).Replace(string(text))), &s))
			if slices.Contains(s.Except, system) || s.Only != "" && !inVM {
				continue
			}
			group.Go(func() error {
				c.Run(own.namespace+" "+s.Name, func(t *testing.T) {
					own.T = t
					status := own.perform(s)
					mu.Lock()
					defer mu.Unlock()
					statuses[s.Name] = status
				})
				return nil
			})
		}
	}
	c.check(group.Wait())
	return statuses
}

var (
	inVM     = os.Getenv("PROA_NODE_VM") != ""
	together = map[bool]int{false: 16, true: 3}[inVM]
)

func (c *cluster) perform(s scenario) (last corev1.PodStatus) {
	core := c.api.CoreV1()
	must(core.Namespaces().Create(c.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}}, metav1.CreateOptions{}))
	c.await("<nil>", func() string {
		_, err := core.ServiceAccounts(c.namespace).Get(c.Context(), "default", metav1.GetOptions{})
		return fmt.Sprint(err)
	})
	for _, object := range s.With {
		c.apply(string(object))
	}
	p := c.run("pod", string(s.Pod))
	for _, step := range s.Then {
		p.do(step)
		if step.Status != "" {
			last = p.reaches(step.Status)
		}
		p.observe(step)
	}
	if p.get() != nil {
		p.patch([]byte(`{"metadata": {"finalizers": null}}`))
		_ = core.Pods(c.namespace).Delete(c.Context(), p.name, metav1.DeleteOptions{}) // it may be gone
	}
	p.reaches("gone")
	return last
}

func (p pod) do(s step) {
	if s.Apply != nil {
		p.apply(string(s.Apply))
	}
	if s.Patch != nil {
		p.patch(s.Patch, strings.Fields(s.Of)...)
	}
	if s.Delete {
		p.patch([]byte(`{"metadata": {"finalizers": ["example.com/hold"]}}`))
		p.delete()
	}
	if s.Kubectl != nil {
		cmd := p.kubectlCommand(s.Kubectl...)
		cmd.Stdin = strings.NewReader(s.Input)
		p.want(s.Prints, outcome(cmd))
	}
	if s.Raw != "" {
		p.await(s.Prints, func() string { return p.raw("/api/v1/namespaces/" + p.namespace + "/" + s.Raw) })
	}
}

func (p pod) observe(s step) {
	if s.Logs != nil {
		p.await(*s.Logs, func() string { return p.logs(s.Options) })
	}
	if s.Event != "" {
		p.await("…"+s.Event+"…", p.events)
	}
	for path, want := range s.Fields {
		p.await(path+": "+want, func() string { return path + ": " + p.field(path) })
	}
}

func (c *cluster) raw(path string) string {
	text, err := c.api.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(c.Context())
	if err != nil {
		return err.Error()
	}
	return string(text)
}
