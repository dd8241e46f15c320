//go:build linux

package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/test/rig"
)

// pod is a pod that a test has created.
type pod struct {
	*cluster
	name string
}

// run creates a pod from its spec in YAML. Unless the spec says otherwise, it never restarts and has
// one second to stop, and its containers are actors named main, main1 and so on, or init, init1…
func (c *cluster) run(name, spec string) pod {
	c.Helper()
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{"mood": "calm"}}}
	p.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1))}
	c.check(yaml.UnmarshalStrict([]byte(spec), &p.Spec))
	for prefix, list := range map[string][]corev1.Container{"main": p.Spec.Containers, "init": p.Spec.InitContainers} {
		for i := range list {
			list[i].Name, list[i].Image = strings.TrimSuffix(fmt.Sprint(prefix, i), "0"), cmp.Or(list[i].Image, rig.ActorImage)
		}
	}
	_, err := c.api.CoreV1().Pods(c.namespace).Create(c.Context(), p, metav1.CreateOptions{})
	c.check(err)
	return pod{c, name}
}

// get returns nil for a pod that is gone.
func (p pod) get() *corev1.Pod {
	stored, err := p.api.CoreV1().Pods(p.namespace).Get(p.Context(), p.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	p.check(err)
	return stored
}

func (p pod) field(path string) string {
	return gjson.GetBytes(must(json.Marshal(p.get())), path).String()
}

// reaches waits for a summary, and returns the status that had it.
func (p pod) reaches(want string) (status corev1.PodStatus) {
	p.Helper()
	defer func() {
		if p.Failed() {
			p.Log("its log:", p.logs(corev1.PodLogOptions{TailLines: new(int64(10))}))
		}
	}()
	p.await(want, func() string {
		stored := p.get()
		if stored == nil {
			return "gone"
		}
		status = stored.Status
		return rig.Summary(status)
	})
	return status
}

func (p pod) ready() pod {
	p.Helper()
	p.reaches("Running Ready …")
	return p
}

func (p pod) logs(options corev1.PodLogOptions) string {
	options.Container = cmp.Or(options.Container, "main")
	text, err := p.api.CoreV1().Pods(p.namespace).GetLogs(p.name, &options).DoRaw(p.Context())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p pod) prints(want string) {
	p.Helper()
	p.await(want, func() string { return p.logs(corev1.PodLogOptions{}) })
}

func (p pod) events() (lines string) {
	list, err := p.api.CoreV1().Events(p.namespace).List(p.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + p.name})
	p.check(err)
	for _, event := range list.Items {
		lines += event.Reason + ": " + event.Message + "\n"
	}
	return lines
}

func (p pod) patch(patch []byte, subresource ...string) {
	p.Helper()
	_, err := p.api.CoreV1().Pods(p.namespace).Patch(p.Context(), p.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, subresource...)
	p.check(err)
}

func (p pod) delete() pod {
	p.Helper()
	p.check(p.api.CoreV1().Pods(p.namespace).Delete(p.Context(), p.name, metav1.DeleteOptions{}))
	return p
}

func (p pod) act(acts ...string) string {
	return p.kubectl(append([]string{"exec", p.name, "-c", "main", "--", "actor"}, acts...)...)
}

func (c *cluster) nodeField(path string) string {
	nodes, err := c.api.CoreV1().Nodes().List(c.Context(), metav1.ListOptions{})
	c.check(err)
	return gjson.GetBytes(must(json.Marshal(nodes)), "items.0."+path).String()
}
