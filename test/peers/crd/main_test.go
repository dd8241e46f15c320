package crd

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/test/ask"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgetsCRD  = definitions + "/widgets.example.com"
	v1, v2      = "/apis/example.com/v1/namespaces/default/widgets", "/apis/example.com/v2/namespaces/default/widgets"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// server is the administrator of a cluster. On upstream, proa and clock are nil.
type server struct {
	ask.Client
	kubeconfig string
	proa       *cluster.Cluster
	clock      *loop.MovableClock
}

func start(t *testing.T, config cluster.Config) server {
	clock := &loop.MovableClock{}
	config.Clock = clock
	c := clustertest.Start(t, config)
	return server{ask.New(t, c.RESTConfig()), c.Dir().Join(datadir.Kubeconfig), c, clock}
}

func startProa(t *testing.T) server {
	t.Parallel()
	return start(t, cluster.Config{})
}

var systems = map[string]func(*testing.T) server{"proa": startProa}

func everywhere(t *testing.T, test func(server)) {
	t.Parallel()
	for name, start := range systems {
		t.Run(name, func(t *testing.T) { test(start(t)) })
	}
}

func (s server) eventually(what string, cond func() bool) {
	s.Helper()
	clustertest.Eventually(s, what, cond)
}

// manifest returns a file of testdata, with some texts replaced by others.
func manifest(name string, replacements ...string) string {
	return strings.NewReplacer(replacements...).Replace(string(must(os.ReadFile("testdata/" + name + ".yaml"))))
}

func (s server) define(manifest string) ask.Answer {
	s.Helper()
	created := s.Post(definitions, manifest).Is(201)
	s.eventually("the definition is established", func() bool {
		return s.Get(definitions+"/"+created.Field("metadata.name")).Field(`status.conditions.#(type=="Established").status`) == "True"
	})
	return created
}

func widget(version, name, spec string) string {
	return fmt.Sprintf("{apiVersion: example.com/%s, kind: Widget, metadata: {name: %s}, spec: {%s}}", version, name, spec)
}

// fill creates the widgets w0, w1 and so on.
func (s server) fill(n int) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error {
			if a := s.Post(v1, widget("v1", fmt.Sprint("w", i), fmt.Sprintf("count: 0, port: %d, legacy: old", i))); a.Code != 201 {
				return fmt.Errorf("widget %d: %s", i, a.Text)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		s.Fatal(err)
	}
}

func (s server) apply(path, manager, body string) ask.Answer {
	return s.Do("PATCH", path+"?fieldManager="+manager, body, "Content-Type", "application/apply-patch+yaml")
}

func (s server) patchJSON(path, operations string) ask.Answer {
	return s.Do("PATCH", path, operations, "Content-Type", "application/json-patch+json")
}

// watch returns what reads the next event.
func (s server) watch(path string) func() gjson.Result {
	response, err := s.HTTP.Do(must(http.NewRequestWithContext(s.Context(), http.MethodGet, s.REST.Host+path+"&watch=1&timeoutSeconds=60", nil))) //nolint:bodyclose // with the test
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func() gjson.Result {
		line, _ := lines.ReadString('\n')
		return gjson.Parse(line)
	}
}

// metric returns the value of the first series that begins so.
func (s server) metric(series string) float64 {
	s.Helper()
	found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + `.* (\S+)$`).FindStringSubmatch(s.Get("/metrics").Text)
	if found == nil {
		s.Fatalf("there is no metric %s", series)
	}
	return must(strconv.ParseFloat(found[1], 64))
}

// counts checks by how much a counter rises during some work.
func (s server) counts(counter *atomic.Int64, want int64, work func()) {
	s.Helper()
	before := counter.Load()
	if work(); counter.Load()-before != want {
		s.Errorf("counted %d, want %d", counter.Load()-before, want)
	}
}
