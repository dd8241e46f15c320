package cluster_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/loop"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func TestReadyMeansThatAPodCanBeCreatedWithTheKubeconfigAlone(t *testing.T) {
	c := clustertest.Start(t, cluster.Config{})
	if _, ok := client.For[*corev1.ServiceAccount](c.Client("test")).Get(client.Key{Namespace: "default", Name: "default"}); !ok {
		t.Error("there is no default account")
	}
	text, err := os.ReadFile(c.Dir().Join("kubeconfig"))
	check(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	check(t, err)
	pod := &corev1.Pod{ObjectMeta: named("p"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods("default").Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)
	for name, want := range map[string]os.FileMode{"": 0o700, "kubeconfig": 0o600, "keys/ca.pem": 0o600, "keys/secrets.key": 0o600} {
		if info, err := os.Stat(c.Dir().Join(name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%q: %v, %v", name, info, err)
		}
	}
}

func TestAStartThatCannotSucceedSaysWhyInOneLine(t *testing.T) {
	running := clustertest.Start(t, cluster.Config{})
	// used returns a stopped cluster's directory, with one file replaced or removed.
	used := func(file, text string) string {
		c := clustertest.Start(t, cluster.Config{})
		check(t, c.Stop())
		if text == "" {
			check(t, os.Remove(c.Dir().Join(file)))
		} else {
			check(t, os.WriteFile(c.Dir().Join(file), []byte(text), 0o600))
		}
		return c.Dir().Path
	}
	keyless := used("keys/secrets.key", "")
	for want, config := range map[string]cluster.Config{
		"the port is in use":                          {DataDir: t.TempDir(), Listen: strings.TrimPrefix(running.RESTConfig().Host, "https://")},
		fmt.Sprint("in use by process ", os.Getpid()): {DataDir: running.Dir().Path},
		"format version 99":                           {DataDir: used("proa.json", `{"format":99,"id":{}}`)},
		"proa.json is damaged":                        {DataDir: used("proa.json", `{`)},
		"but no proa.json":                            {DataDir: used("proa.json", "")},
		"secrets.key is missing":                      {DataDir: keyless},
		"ca.pem is damaged":                           {DataDir: used("keys/ca.pem", "junk")},
		"which cannot change":                         {DataDir: used("kubeconfig", ""), PodCIDR: netip.MustParsePrefix("10.1.0.0/16")},
		"overlaps the pod range":                      {DataDir: t.TempDir(), PodCIDR: netip.MustParsePrefix("10.96.1.0/24")},
		"must be an IPv4 network":                     {DataDir: t.TempDir(), ServiceCIDR: netip.MustParsePrefix("fd00::/108")},
		`cannot disable "schedular"`:                  {DataDir: t.TempDir(), Disable: []string{"schedular"}},
	} {
		if config.Listen == "" {
			config.Listen = "127.0.0.1:0"
		}
		if _, err := cluster.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := os.Stat(filepath.Join(keyless, "keys/secrets.key")); err == nil {
		t.Error("the missing key was made anew")
	}
}

func TestNoAddressOrPortIsGivenTwiceAlsoAcrossARestart(t *testing.T) {
	// The range has 30 addresses, and the `kubernetes` Service takes one.
	config := cluster.Config{DataDir: t.TempDir(), ServiceCIDR: netip.MustParsePrefix("10.96.0.0/27")}
	var mu sync.Mutex
	given := map[any]string{}
	for round := range 2 {
		c := clustertest.Start(t, config)
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				service, err := client.For[*corev1.Service](c.Client("test")).Create(t.Context(), &corev1.Service{
					ObjectMeta: named(fmt.Sprintf("s%d-%d", round, i)),
					Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}},
				})
				if err != nil {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				for _, claim := range []any{service.Spec.ClusterIP, service.Spec.Ports[0].NodePort} {
					if given[claim] != "" {
						t.Errorf("%v went to %s and %s", claim, given[claim], service.Name)
					}
					given[claim] = service.Name
				}
			})
		}
		wg.Wait()
		check(t, c.Stop())
	}
	if len(given) != 2*29 {
		t.Errorf("%d Services were made", len(given)/2)
	}
}

func TestTheKubernetesServiceFollowsTheServerAndComesBack(t *testing.T) {
	config := cluster.Config{DataDir: t.TempDir()}
	check(t, clustertest.Start(t, config).Stop())
	c := clustertest.Start(t, config)
	slices, key := client.For[*discoveryv1.EndpointSlice](c.Client("test")), client.Key{Namespace: "default", Name: "kubernetes"}
	leadsHere := func() bool {
		slice, ok := slices.Get(key)
		return ok && fmt.Sprintf("https://%s:%d", slice.Endpoints[0].Addresses[0], *slice.Ports[0].Port) == c.RESTConfig().Host
	}
	if !leadsHere() {
		t.Fatal("the Service does not lead to the new port")
	}
	slice, _ := slices.Get(key)
	check(t, slices.Delete(t.Context(), slice, metav1.DeleteOptions{}))
	clustertest.Eventually(t, "the slice is back", leadsHere)
}

func TestEventsExpire(t *testing.T) {
	clock := &loop.MovableClock{}
	events := client.For[*corev1.Event](clustertest.Start(t, cluster.Config{Clock: clock}).Client("test"))
	for _, name := range []string{"old", "new"} {
		_, err := events.Create(t.Context(), &corev1.Event{ObjectMeta: named(name), InvolvedObject: corev1.ObjectReference{Namespace: "default"}})
		check(t, err)
		clock.Advance(40 * time.Minute)
	}
	exists := func(name string) bool { _, ok := events.Get(client.Key{Namespace: "default", Name: name}); return ok }
	clustertest.Eventually(t, "the old Event goes", func() bool { return !exists("old") })
	if !exists("new") {
		t.Error("the new Event went too")
	}
}
