package healing_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/endpoints"
	"github.com/proa-run/proa/internal/node/simulated"
)

// readyEndpoints counts those of the Service "web".
func (w *world) readyEndpoints() (n int) {
	ofWeb := client.Query{Labels: labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: "web"})}
	for _, slice := range client.For[*discoveryv1.EndpointSlice](w.local).List(ofWeb) {
		for _, e := range slice.Endpoints {
			if *e.Conditions.Ready {
				n++
			}
		}
	}
	return n
}

func TestTrap21AnUnnamedPortHasTheEmptyNameAndAScalesSelectorIsText(t *testing.T) {
	w := start(t, 1)
	w.deploy(1)
	for path, want := range map[string]string{
		"/apis/discovery.k8s.io/v1/namespaces/default/endpointslices": `"ports":[{"name":"",`,
		"/apis/apps/v1/namespaces/default/deployments/web/scale":      `"selector":"app=web"`,
	} {
		body, err := w.api.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
		if err != nil || !strings.Contains(string(body), want) {
			t.Errorf("%s: want %s in %s (error: %v)", path, want, body, err)
		}
	}
}

// counting is a client that counts the pods that it lists.
type counting struct {
	client.Interface
	pods *atomic.Int64
}

func (c counting) List(r client.Resource, q client.Query) []client.Object {
	objects := c.Interface.List(r, q)
	if r.Resource == "pods" {
		c.pods.Add(int64(len(objects)))
	}
	return objects
}

func TestOnePodsChangeReadsOnlyItsOwnServicesPods(t *testing.T) {
	const others = 40
	w := start(t, 2, "endpointslice", "endpoints")
	var read atomic.Int64
	w.run("endpointslice", endpoints.StartSlices, func(c client.Interface) client.Interface { return counting{c, &read} })
	for i := range others {
		create(w, newService(fmt.Sprint("other-", i)))
		create(w, newPod(fmt.Sprint("other-", i)))
	}
	create(w, newService("web"))
	pod := create(w, newPod("web"))
	w.await("every pod is published", func() bool {
		return count(w, func(s *discoveryv1.EndpointSlice) bool {
			return len(s.OwnerReferences) > 0 && len(s.Endpoints) == 1 && *s.Endpoints[0].Conditions.Ready
		}) == others+1
	})

	read.Store(0)
	edit(w, pod, "", func(pod *corev1.Pod) { pod.Annotations = map[string]string{simulated.Ready: "false"} })
	w.await("the change is published", func() bool { return w.readyEndpoints() == 0 })
	if n := read.Load(); n == 0 || n >= others/2 {
		t.Errorf("%d pods were read, with %d in other Services", n, others)
	}
}
