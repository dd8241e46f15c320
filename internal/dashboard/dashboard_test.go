package dashboard_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/dashboard"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/screen"
	"github.com/proa-run/proa/testcluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type browser struct {
	*testing.T
	base, token, key string
}

// open serves the page, with a client that records whatever is not a read.
func open(t *testing.T, config *rest.Config) *browser {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return onlyReads{t, next} })
	server := must(dashboard.Open(t.Context(), must(reader.New(t.Context(), config, "default", dashboard.Followed()...)), 0, dashboard.Options{}))
	go func() { _ = server.Serve(t.Context()) }()
	b := &browser{T: t}
	b.base, b.token, _ = strings.Cut(server.Link(), "/#token=")
	return b
}

type onlyReads struct {
	t    *testing.T
	next http.RoundTripper
}

func (o onlyReads) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		o.t.Errorf("%s %s", r.Method, r.URL)
	}
	return o.next.RoundTrip(r)
}

func (b *browser) do(method, path, secret string, change func(*http.Request)) (code int, tag, body string) {
	request := must(http.NewRequestWithContext(b.Context(), method, b.base+path, nil))
	if request.Header.Set("Authorization", "Bearer "+secret); change != nil {
		change(request)
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err.Error()
	}
	defer answer.Body.Close()
	return answer.StatusCode, answer.Header.Get("ETag"), string(must(io.ReadAll(answer.Body)))
}

func (b *browser) signIn() *browser {
	_, _, b.key = b.do(http.MethodPost, "/session", b.token, nil)
	return b
}

// await follows a view as the page does, until it has some words.
func (b *browser) await(view, words string) (body string) {
	b.Helper()
	defer func() { b.Log(view, screen.Cut(body, 600)) }()
	var tag string
	clustertest.Eventually(b, view+" has "+words, func() bool {
		_, tag, body = b.do(http.MethodGet, "/api/"+view, b.key, func(r *http.Request) { r.Header.Set("If-None-Match", tag) })
		return strings.Contains(body, words)
	})
	return body
}

func TestOnlyOneBrowserGetsIn(t *testing.T) {
	b := open(t, testcluster.Start(t))
	want := func(code int, method, path, secret string, change func(*http.Request)) {
		t.Helper()
		if got, _, body := b.do(method, path, secret, change); got != code {
			t.Errorf("%s %s: %d %s", method, path, got, body)
		}
	}
	want(http.StatusOK, http.MethodGet, "/app.js", "", nil)
	want(http.StatusUnauthorized, http.MethodPost, "/session", "a guess", nil)
	want(http.StatusUnauthorized, http.MethodGet, "/api/nodes", b.token, nil)
	b.signIn()
	want(http.StatusUnauthorized, http.MethodPost, "/session", b.token, nil)
	want(http.StatusUnauthorized, http.MethodGet, "/api/nodes", "", nil)
	want(http.StatusOK, http.MethodGet, "/api/nodes", b.key, nil)
	want(http.StatusMethodNotAllowed, http.MethodDelete, "/api/nodes", b.key, nil)
	want(http.StatusMisdirectedRequest, http.MethodGet, "/api/nodes", b.key, func(r *http.Request) { r.Host = "rebound.example" })
}

func TestViewsFollowTheClusterAndKeepSecrets(t *testing.T) {
	config := testcluster.Start(t)
	api, b := kubernetes.NewForConfigOrDie(config).CoreV1(), open(t, rest.CopyConfig(config)).signIn()
	b.await("pods", `"total":0`)
	const value = "hunter2"
	must(api.Secrets("default").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: value}}, StringData: map[string]string{"password": value},
	}, metav1.CreateOptions{}))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"simulate.proa.run/waiting": "CreateContainerConfigError"}}}
	pod.Spec.Containers = []corev1.Container{{
		Name: "main", Image: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1500m")}},
		Env: []corev1.EnvVar{{Name: "P", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}, Key: "pass"}}}},
	}}
	must(api.Pods("default").Create(t.Context(), pod, metav1.CreateOptions{}))
	for view, words := range map[string]string{
		"pods": `"health":"unwell"`, "pods?filter=nothing": `"total":0`, "nodes": `"cpu":{"used":1500,"has":32000}`, "summary": `"pods":{"well":0,"all":1}`,
		"events": `"reason":"Scheduled"`, "why": "has no key pass", "why?kind=Pod&namespace=default&name=web": `"plugin":"NodeResourcesFit"`,
		"why?kind=Secret&namespace=default&name=db": `"well":true`, "log?namespace=default&name=web": `"containers":["main"]`,
	} {
		if body := b.await(view, words); strings.Contains(body, value) || strings.Contains(body, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("%s shows a Secret's value", view)
		}
	}
}

func TestThePageSaysWhatItMayNotReadAndWhenItIsStale(t *testing.T) {
	c := must(testcluster.New(t.Context()))
	stop := sync.OnceValue(c.Stop)
	defer func() { must(0, stop()) }()
	must(kubernetes.NewForConfigOrDie(c.Config()).RbacV1().RoleBindings("default").Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "dev"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:aggregate-to-view"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "dev"}},
	}, metav1.CreateOptions{}))
	b := open(t, must(c.ConfigFor("dev"))).signIn()
	b.await("pods", "you may list pods only in the namespace default")
	b.await("nodes", "you may not list nodes")
	b.await("why", "you may not list")
	must(0, stop())
	b.await("summary", "the cluster does not answer")
}
