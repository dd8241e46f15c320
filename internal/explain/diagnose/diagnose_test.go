package diagnose_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/explain/diagnose"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/host/manifest"
	"github.com/proa-run/proa/internal/screen"
	"github.com/proa-run/proa/testcluster"
)

type stage struct {
	*testing.T
	*testcluster.Cluster
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start applies each manifest in turn.
func start(t *testing.T, manifests ...string) stage {
	t.Parallel()
	s := stage{t, must(testcluster.New(t.Context(), testcluster.Nodes(2)))}
	t.Cleanup(func() { must(0, s.Stop()) })
	s.apply(manifests...)
	return s
}

func (s stage) apply(manifests ...string) {
	for _, text := range manifests {
		path := filepath.Join(s.TempDir(), "app.yaml")
		must(0, os.WriteFile(path, []byte("---\n"+text), 0o600))
		must(0, manifest.Apply(s.Config(), path, io.Discard))
	}
}

// says waits until an answer has all the words, and returns it.
func (s stage) says(config *rest.Config, q diagnose.Question, words ...string) (answer *diagnose.Answer, text string) {
	s.Helper()
	defer func() { s.Log("\n" + text) }()
	clustertest.Eventually(s, fmt.Sprintf("%q", words), func() bool {
		var page screen.Page
		var err error
		if answer, err = diagnose.Ask(s.Context(), must(reader.New(s.Context(), config, "default")), q); err != nil {
			page.WriteString(err.Error())
		} else {
			answer.Print(&page)
		}
		text = page.String()
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
	return answer, text
}

func about(target string) diagnose.Question {
	return diagnose.Question{Target: target, Namespace: "default"}
}

func deployment(name, simulate, metadata string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, %s}, spec: {replicas: 4, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}, annotations: {%[3]s}}, spec: {containers: [{name: main, image: app}]}}}}`, name, metadata, simulate)
}

const (
	crashing = `simulate.proa.run/exit-code: "7"`
	service  = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`
)

func TestEverythingIsGroupedByCause(t *testing.T) {
	s := start(t, deployment("sound", "", ""), deployment("also", "", ""))
	s.says(s.Config(), about("deploy/sound"), "has 4 of 4 pods ready", "Scores now")
	s.says(s.Config(), about("deployments.v1.apps/also"), "has 4 of 4 pods ready")
	if answer, _ := s.says(s.Config(), diagnose.Question{}, "Nothing is unwell"); !answer.Well {
		t.Error("it is not well")
	}
	s.apply(deployment("web", crashing, ""), service)
	s.says(s.Config(), diagnose.Question{}, "1 cause of trouble", "exit code 7", "Deployment default/web", "Service default/web", "3 Pods")
	s.says(s.Config(), diagnose.Question{Namespace: "kube-system"}, "Nothing is unwell")

	must(0, s.StopNode(t.Context(), "simulated-2"))
	clustertest.Eventually(t, "the node is lost", func() bool {
		s.Advance(time.Second)
		answer, _ := s.says(s.Config(), about("node/simulated-2"))
		return !answer.Well
	})
	answer, _ := s.says(s.Config(), diagnose.Question{}, "2 causes of trouble", "Node simulated-2 has stopped reporting")
	if first := answer.Causes[0]; first.Reason != "NodeSilent" || !slices.Contains(first.Affects, diagnose.Ref{Group: "apps", Kind: "Deployment", Namespace: "default", Name: "also"}) {
		t.Errorf("the first cause is %+v", first)
	}
}

func TestWhatMayNotBeReadIsNamed(t *testing.T) {
	s := start(t, deployment("web", crashing, ""), service,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: some}, rules: [{apiGroups: ["", apps], resources: [pods, deployments, replicasets], verbs: [get, list]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: some}, roleRef: {kind: Role, name: some}, subjects: [{kind: User, name: dev}]}`)
	dev := must(s.ConfigFor("dev"))
	s.says(dev, about("deployment/web"), "exit code 7", "You may not read its log", "Not read: you may not list", "nodes")
	s.says(dev, diagnose.Question{}, "exit code 7", "you may not list pods, nodes")
	s.says(dev, about("service/web"), "forbidden")
}

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestAnOperatorsObjects(t *testing.T) {
	s := start(t, widgets, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, finalizers: [example.com/keep]},
  status: {conditions: [3, {type: Ready, status: "False", reason: Licence, message: "it has \e[2Jexpired"}]}}`)
	if _, text := s.says(s.Config(), about("widget/w"), "reports Ready=False (Licence)", `it has \x1b[2Jexpired`); strings.Contains(text, "\x1b") {
		t.Error("an escape got through")
	}
	api := dynamic.NewForConfigOrDie(s.Config())
	owner := must(api.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace("default").Get(t.Context(), "w", metav1.GetOptions{}))
	s.apply(deployment("engine", crashing, fmt.Sprintf("ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w, uid: %s}]", owner.GetUID())))
	s.says(s.Config(), about("widgets.example.com/w"), "Widget default/w reports Ready=False", "exit code 7")

	definitions := apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
	must(0, api.Resource(definitions).Delete(t.Context(), "widgets.example.com", metav1.DeleteOptions{}))
	s.says(s.Config(), about("crd/widgets.example.com"), "Widget default/w is held by the finalizer example.com/keep", "It was set by kubectl", "kubectl patch widget.example.com/w -n default")
}

func TestASlipInTheQuestion(t *testing.T) {
	s := start(t, deployment("website", "", ""))
	for target, words := range map[string]string{
		"deployment/websit": "not found. There is one named website", "deploymnet/web": "did you mean deployment?", "pod/": "cannot explain",
		"pod/../secrets": "cannot explain", "zzz/a": "kubectl api-resources", "absent": `pods "absent" not found`,
	} {
		s.says(s.Config(), about(target), words)
	}
	s.says(s.Config(), diagnose.Question{Target: "deployment/website", Namespace: "kube-system"}, "one of that name in the namespace default")
}
