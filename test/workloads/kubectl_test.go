package workloads_test

import (
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"k8s.io/kubectl/pkg/polymorphichelpers"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/statefulset"
	"github.com/proa-run/proa/internal/loop"
)

// shell has the characters that JSON can spell in two ways.
const shell = "sort <in >out && true"

func TestKubectlRollsBack(t *testing.T) {
	w := newWorld(t, &loop.MovableClock{})
	w.runAll()
	create(w, newNode(0))
	d := &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{Selector: selectorOf("web"), Template: templateOf("web")}}
	checkRollback(w, d, func(d *appsv1.Deployment) *corev1.PodSpec { return &d.Spec.Template.Spec })
	checkRollback(w, newStatefulSet("db", 2), func(set *appsv1.StatefulSet) *corev1.PodSpec { return &set.Spec.Template.Spec })
	checkRollback(w, newDaemonSet("agent"), func(ds *appsv1.DaemonSet) *corev1.PodSpec { return &ds.Spec.Template.Spec })
}

// checkRollback drives a workload with the code behind `kubectl rollout status`, `undo` and `history`.
func checkRollback[T client.Object](w *world, obj T, spec func(T) *corev1.PodSpec) {
	spec(obj).Containers[0].Args = []string{shell}
	obj = create(w, obj)
	kind, clients := obj.GetObjectKind().GroupVersionKind().GroupKind(), kubernetes.NewForConfigOrDie(w.cluster.RESTConfig())
	status, err := polymorphichelpers.StatusViewerFor(kind)
	w.must(err)
	rolledOut := func(image string) {
		w.await(kind.Kind+" rolls out "+image, func() bool {
			w.tend()
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(latest(w, obj))
			w.must(err)
			_, done, err := status.Status(&unstructured.Unstructured{Object: fields}, 0)
			w.must(err)
			return done
		})
		if wrong := w.list(func(pod *corev1.Pod) bool {
			return serving(pod) && pod.Labels["app"] == obj.GetName() && imageOf(pod.Spec) != image
		}); len(wrong) > 0 {
			w.Errorf("%s is rolled out, but pod %s does not run %s", kind.Kind, wrong[0].Name, image)
		}
	}
	rolledOut("v0")
	edit(w, obj, func(obj T) { spec(obj).Containers[0].Image = "v1" })
	rolledOut("v1")

	undo, err := polymorphichelpers.RollbackerFor(kind, clients)
	w.must(err)
	if said, err := undo.Rollback(latest(w, obj), nil, 2, cmdutil.DryRunNone); err != nil || !strings.HasPrefix(said, "skipped") {
		w.Errorf("%s: going back to the present revision: %q, %v", kind.Kind, said, err)
	}
	_, err = undo.Rollback(latest(w, obj), nil, 0, cmdutil.DryRunNone)
	w.must(err)
	rolledOut("v0")

	viewer, err := polymorphichelpers.HistoryViewerFor(kind, clients)
	w.must(err)
	history, err := viewer.GetHistory(namespace, obj.GetName())
	w.must(err)
	if len(history) != 2 || history[2] == nil || history[3] == nil {
		w.Errorf("%s: want the revisions 2 and 3, got %v", kind.Kind, history)
	}
}

func TestARevisionIsComparedByMeaning(t *testing.T) {
	w := newWorld(t, &loop.MovableClock{})
	set := newStatefulSet("db", 1)
	set.Spec.Template.Spec.Containers[0].Args = []string{shell}
	set = create(w, set)
	var text strings.Builder
	plain := json.NewEncoder(&text)
	plain.SetEscapeHTML(false)
	w.must(plain.Encode(map[string]any{"spec": map[string]any{"template": set.Spec.Template}}))
	inherited := &appsv1.ControllerRevision{ObjectMeta: named("inherited"), Revision: 7, Data: runtime.RawExtension{Raw: []byte(text.String())}}
	inherited.Labels = set.Spec.Template.Labels
	create(w, inherited)
	w.run(statefulset.Start, &tap{})
	w.await("the set has a revision", func() bool { return latest(w, set).Status.UpdateRevision != "" })
	if got := latest(w, set).Status.UpdateRevision; got != "inherited" {
		t.Errorf("the same template became the new revision %s", got)
	}
}
