package security

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	jsonpatch "gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/test/ask"
)

func init() { log.SetLogger(logr.Discard()) }

// hooks serves webhooks by name.
type hooks struct {
	user
	*http.ServeMux
	url, authority string
}

func startHooks(t *testing.T) hooks {
	h := hooks{user: start(t, cluster.Security{}), ServeMux: http.NewServeMux()}
	server, authority := ask.Serve(t, h.ServeMux)
	h.url, h.authority = server.URL, authority
	return h
}

// add configures a "mutating" or "validating" webhook for some resources.
func (h hooks) add(sort, name, resources, more string, handler http.Handler) {
	h.Helper()
	h.Handle("/"+name, handler)
	h.Post(rules+sort+"webhookconfigurations", fmt.Sprintf(`{metadata: {name: %s}, webhooks: [{name: %[1]s.example.com, sideEffects: None, admissionReviewVersions: [v1],
 clientConfig: {url: "%s/%[1]s", caBundle: %[3]s}, rules: [{operations: ['*'], apiGroups: ['*'], apiVersions: [v1], resources: [%s]}], %s}]}`, name, h.url, h.authority, resources, more)).Is(201)
}

func answering(answer func(admission.Request) admission.Response) http.Handler {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response { return answer(r) })}
}

type podRules struct{}

func (podRules) Default(_ context.Context, pod *corev1.Pod) error {
	if len(pod.Spec.Containers) == 1 {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "sidecar", Image: "proxy:1"})
	}
	return nil
}

func (podRules) ValidateCreate(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	if pod.Spec.HostNetwork {
		return nil, errors.New("stay off the host's network")
	}
	return admission.Warnings{fmt.Sprint("it has ", len(pod.Spec.Containers), " containers")}, nil
}

func (podRules) ValidateUpdate(context.Context, *corev1.Pod, *corev1.Pod) (admission.Warnings, error) {
	return nil, nil
}

func (podRules) ValidateDelete(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	return nil, errors.New(pod.Name + " stays")
}

func TestOneWebhookInjectsASidecarAndAnotherRejects(t *testing.T) {
	h := startHooks(t)
	h.add("mutating", "inject", "pods", "", admission.WithDefaulter[*corev1.Pod](scheme.Scheme, podRules{}))
	h.add("validating", "judge", "pods", "", admission.WithValidator[*corev1.Pod](scheme.Scheme, podRules{}))
	made := h.Post(core+"pods", pod("p", "")).Is(201, "it has 2 containers")
	if sidecar := gjson.Get(made.Text, "spec.containers.1"); sidecar.Get("imagePullPolicy").Str != "IfNotPresent" || sidecar.Get("volumeMounts.#").Int() != 1 {
		t.Errorf("the sidecar lacks its defaults or its token: %s", sidecar)
	}
	h.Post(core+"pods", pod("rude", "hostNetwork: true")).Is(403, `admission webhook "judge.example.com" denied the request: stay off`)
	h.Do("DELETE", core+"pods/p", "").Is(403, "p stays")

	h.Post("/apis/apps/v1/namespaces/default/replicasets", "{metadata: {name: set}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: app}]}}}}").Is(201)
	h.eventually("a controller's pod gets the sidecar", func() bool { return strings.Contains(h.Get(core+"pods?labelSelector=a").Text, "proxy:1") })
}

func TestAWebhookSeesWhatItSelectsInTheFormThatItAsksFor(t *testing.T) {
	h := startHooks(t)
	echo := answering(func(r admission.Request) admission.Response {
		return admission.Allowed("").WithWarnings(fmt.Sprintf("saw %s/%s as %s, dry run %t", r.Kind.Kind, r.Name, r.Kind.Version, *r.DryRun))
	})
	h.add("validating", "picky", "configmaps", `objectSelector: {matchLabels: {check: me}}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}},
 matchConditions: [{name: c, expression: "object.metadata.name != 'spared'"}]`, echo)
	labelled := func(name string) string { return "{metadata: {name: " + name + ", labels: {check: me}}}" }
	h.Post(core+"configmaps?dryRun=All", labelled("a")).Is(201, "saw ConfigMap/a as v1, dry run true")
	for _, unseen := range []ask.Answer{h.Post(core+"configmaps", named("plain")), h.Post(core+"configmaps", labelled("spared")), h.Post("/api/v1/namespaces/kube-public/configmaps", labelled("b"))} {
		if unseen.Is(201).Header.Get("Warning") != "" {
			t.Errorf("the webhook saw %s", unseen.Text)
		}
	}
	h.add("validating", "old", "horizontalpodautoscalers", "", echo)
	h.Post("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers", "{metadata: {name: h}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}").Is(201, "saw HorizontalPodAutoscaler/h as v1")

	h.add("mutating", "cap", "replicationcontrollers/scale", "", answering(func(admission.Request) admission.Response {
		return admission.Patched("", jsonpatch.NewOperation("add", "/spec/replicas", 2))
	}))
	h.Post(core+"replicationcontrollers", "{metadata: {name: c}, spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: app}]}}}}").Is(201)
	h.Do("PATCH", core+"replicationcontrollers/c/scale", `{"spec":{"replicas":50}}`).Is(200, `"spec":{"replicas":2}`)
}

func TestAWebhookIsCalledAgainIfALaterOneChangesTheObject(t *testing.T) {
	h := startHooks(t)
	counts := func(key string) http.Handler {
		return answering(func(r admission.Request) admission.Response {
			return admission.Patched("", jsonpatch.NewOperation("add", "/data/"+key, gjson.GetBytes(r.Object.Raw, "data."+key).Str+"x"))
		})
	}
	const only = "objectSelector: {matchLabels: {a: b}}"
	h.add("mutating", "a", "configmaps", only+", reinvocationPolicy: IfNeeded", counts("a"))
	h.add("mutating", "b", "configmaps", only, counts("b"))
	h.Post(core+"configmaps", "{metadata: {name: c, labels: {a: b}}, data: {k: v}}").Is(201, `"a":"xx","b":"x"`)
	h.add("mutating", "c", "configmaps", only, answering(func(admission.Request) admission.Response {
		return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/namespace", "kube-system"))
	}))
	h.Post(core+"configmaps", "{metadata: {name: d, labels: {a: b}}, data: {k: v}}").Is(500, "c.example.com", "cannot become kube-system/d")
}

func TestValidatingWebhooksAreCalledTogether(t *testing.T) {
	h := startHooks(t)
	var arrived atomic.Int32
	both := make(chan struct{})
	release := sync.OnceFunc(func() { close(both) })
	t.Cleanup(release)
	for _, name := range []string{"a", "b"} {
		h.add("validating", name, "secrets", "", answering(func(admission.Request) admission.Response {
			if arrived.Add(1) == 2 {
				release()
			}
			<-both
			return admission.Allowed("")
		}))
	}
	h.Post(core+"secrets", named("s")).Is(201)
}

func TestABrokenWebhookIsNamedAndCanBeRepaired(t *testing.T) {
	h := startHooks(t)
	h.add("mutating", "broken", "'*'", "timeoutSeconds: 2", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ Name string } }
		must(0, json.Unmarshal(must(io.ReadAll(r.Body)), &review))
		switch review.Request.Name {
		case "hangs":
			<-r.Context().Done()
		case "redirects":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "floods":
			_, _ = w.Write(make([]byte, 17<<20))
		case "confuses":
			_, _ = io.WriteString(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"other","allowed":true}}`)
		default:
			_, _ = io.WriteString(w, "<html>")
		}
	}))
	for name, words := range map[string]string{"hangs": "did not answer in time", "redirects": "not followed", "floods": "longer than", "confuses": "uid", "babbles": "no AdmissionReview"} {
		h.Post(core+"secrets", named(name)).Is(500, `failed calling webhook "broken.example.com"`, words)
	}
	h.Do("PATCH", rules+"mutatingwebhookconfigurations/broken", `[{"op":"add","path":"/webhooks/0/failurePolicy","value":"Ignore"}]`, "Content-Type", "application/json-patch+json").Is(200)
	h.Post(core+"secrets", named("babbles")).Is(201)
}
