//go:build linux

package faults

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	registers   = 3
	deployments = "/apis/apps/v1/namespaces/default/deployments"
)

// history is what the clients have seen.
type history struct {
	c       *cluster
	began   time.Time
	running context.Context
	end     context.CancelFunc
	clients sync.WaitGroup
	counter atomic.Int64

	mu  sync.Mutex
	ops []op
	// states holds every state of a register that anyone was shown, by revision.
	states  map[int64]state
	streams []*stream
	// promised are the Secrets whose creation was acknowledged, and kept those that each server has at the end.
	promised []string
	kept     []sets.Set[string]
	// services and pods are consistent lists, as JSON.
	services, pods []string
	converged      bool
}

// op is one request about a register, a ConfigMap each of whose values is written once.
type op struct {
	client     int
	key        string
	read       bool
	value      string
	expect     string // for a write that names a revision, the value at that
	outcome    outcome
	start, end time.Duration
}

type outcome int

const (
	done outcome = iota
	conflict
	refused
	unknown
)

type state struct {
	key, value string
	revision   int64
	// seen is when it was first shown.
	seen time.Duration
}

// stream is what one watcher got, from one list until it had to list again.
type stream struct {
	from, reached int64
	events        []state
	// seams holds the revision from which it went on at another server, by the index of the next event.
	seams map[int]int64
}

func (h *history) now() time.Duration { return time.Since(h.began) }

func (h *history) locked(work func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	work()
}

func (h *history) saw(object gjson.Result) state {
	s := state{object.Get("metadata.name").Str, object.Get("data.v").Str, object.Get("metadata.resourceVersion").Int(), h.now()}
	h.locked(func() { h.states[s.revision] = cmp.Or(h.states[s.revision], s) })
	return s
}

func (h *history) any() *server { return h.c.servers[rand.IntN(len(h.c.servers))] }

// repeat runs a client until the history ends.
func (h *history) repeat(pause time.Duration, step func()) {
	h.clients.Go(func() {
		for ; h.running.Err() == nil; time.Sleep(rand.N(2 * pause)) {
			step()
		}
	})
}

func (c *cluster) insist(method, path, body string) {
	c.Helper()
	c.await(method+" "+path, func() bool { code := c.servers[0].call(method, path, body).code; return code/100 == 2 || code == 409 })
}

func (c *cluster) startClients() *history {
	h := &history{c: c, began: time.Now(), states: map[int64]state{}}
	h.running, h.end = context.WithCancel(context.Background())
	for i := range registers {
		c.insist("POST", core+"configmaps", fmt.Sprintf(`{"metadata": {"name": "r%d", "labels": {"register": ""}}}`, i))
	}
	for _, name := range []string{"a", "b"} {
		// Three of these pods fill a node.
		c.insist("POST", deployments, fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"selector": {"matchLabels": {"app": %[1]q}}, "template": {"metadata": {"labels": {"app": %[1]q}},
			"spec": {"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": "10"}}}]}}}}`, name))
	}
	for i := range 6 {
		h.repeat(25*time.Millisecond, h.registerClient(i, c.servers[i%len(c.servers)]))
	}
	for range 3 {
		h.repeat(20*time.Millisecond, h.watcher())
		h.repeat(150*time.Millisecond, h.churnServices)
	}
	h.repeat(200*time.Millisecond, h.addSecret)
	h.repeat(400*time.Millisecond, func() {
		h.any().call("PATCH", deployments+"/"+[]string{"a", "b"}[rand.IntN(2)], fmt.Sprintf(`{"spec": {"replicas": %d}}`, rand.IntN(9)))
	})
	h.repeat(250*time.Millisecond, h.survey)
	return h
}

// registerClient keeps to one server, so that one that is cut off is asked too.
func (h *history) registerClient(id int, s *server) func() {
	last := map[string]state{}
	return func() {
		o := op{client: id, key: fmt.Sprint("r", rand.IntN(registers)), value: fmt.Sprint(h.counter.Add(1)), start: h.now()}
		method, body := "PATCH", fmt.Sprintf(`{"data": {"v": %q}}`, o.value)
		switch known := last[o.key]; {
		case rand.IntN(2) == 0:
			method, body, o.read = "GET", "", true
		case rand.IntN(2) == 0 && known.value != "":
			body, o.expect = fmt.Sprintf(`{"metadata": {"resourceVersion": "%d"}, "data": {"v": %q}}`, known.revision, o.value), known.value
		}
		a := s.call(method, core+"configmaps/"+o.key, body)
		switch o.end = h.now(); {
		case a.code == 200:
			if last[o.key] = h.saw(gjson.Parse(a.text)); o.read {
				o.value = last[o.key].value
			}
		case a.code == 409:
			o.outcome = conflict
		case o.read, a.unsent, a.code != 0 && !strings.Contains(a.text, "may or may not"):
			o.outcome = refused
		default:
			o.outcome = unknown
		}
		h.locked(func() { h.ops = append(h.ops, o) })
	}
}

// watcher goes on at any server from where it was, and lists again only if it is told to.
func (h *history) watcher() func() {
	const path = core + "configmaps?labelSelector=register"
	var now *stream
	var before *server
	return func() {
		s := h.any()
		if now == nil {
			list := s.call("GET", path, "")
			if list.code != 200 {
				return
			}
			revision := list.get("metadata.resourceVersion").Int()
			now, before = &stream{from: revision, reached: revision, seams: map[int]int64{}}, s
			h.locked(func() { h.streams = append(h.streams, now) })
		}
		ctx, cancel := context.WithTimeout(context.Background(), 2500*time.Millisecond)
		defer cancel()
		response, err := s.send(ctx, "GET", fmt.Sprintf("%s&watch=1&allowWatchBookmarks=1&timeoutSeconds=1&resourceVersion=%d", path, now.reached), "")
		if err != nil {
			return
		}
		defer response.Body.Close()
		if s != before {
			now.seams[len(now.events)], before = now.reached, s
		}
		for lines := bufio.NewReader(response.Body); response.StatusCode == http.StatusOK; {
			line, err := lines.ReadString('\n')
			object := gjson.Get(line, "object")
			if err != nil || object.Get("code").Int() == 410 {
				if err == nil {
					now = nil
				}
				return
			}
			if gjson.Get(line, "type").Str != "BOOKMARK" {
				now.events = append(now.events, h.saw(object))
			}
			now.reached = object.Get("metadata.resourceVersion").Int()
		}
	}
}

func (h *history) churnServices() {
	name := fmt.Sprint("s", rand.IntN(30))
	if rand.IntN(3) == 0 {
		h.any().call("DELETE", core+"services/"+name, "")
	} else {
		h.any().call("POST", core+"services", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": %d}]}}`, name, 30000+rand.IntN(40)))
	}
}

func (h *history) addSecret() {
	name := fmt.Sprint("s", h.counter.Add(1))
	if h.any().call("POST", core+"secrets", fmt.Sprintf(`{"metadata": {"name": %q}, "stringData": {"k": %[1]q}}`, name)).code == 201 {
		h.locked(func() { h.promised = append(h.promised, name) })
	}
}

func (h *history) survey() {
	services, pods := h.any().call("GET", core+"services", ""), h.any().call("GET", core+"pods", "")
	if services.code == 200 && pods.code == 200 {
		h.services = append(h.services, services.get("items.#.{metadata.name,spec.clusterIP,spec.ports.0.nodePort}").Raw)
		// A pod that has ended holds no room and no address, though it is listed until a further write removes it.
		h.pods = append(h.pods, pods.get(`items.#(status.phase!="Failed")#|#(status.phase!="Succeeded")#.{metadata.name,spec.nodeName,status.podIP}`).Raw)
	}
}

func (h *history) stop() {
	h.end()
	h.clients.Wait()
}

// finish stops the clients, and notes how the cluster has ended up.
func (h *history) finish(toConverge time.Duration) {
	h.stop()
	for _, name := range []string{"a", "b"} {
		h.c.insist("PATCH", deployments+"/"+name, `{"spec": {"replicas": 3, "template": {"metadata": {"annotations": {"last": "yes"}}}}}`)
	}
	for deadline := time.Now().Add(toConverge); !h.converged && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		pods := h.any().call("GET", core+"pods", "")
		h.converged = pods.get("items.#").Int() == 6 && pods.get(`items.#(metadata.annotations.last=="yes")#|#(status.phase=="Running")#|#`).Int() == 6 &&
			h.any().call("GET", deployments, "").get("items.#.status.readyReplicas").Raw == "[3,3]"
	}
	for _, s := range h.c.servers {
		var list answer
		h.c.await("the Secrets", func() bool { list = s.call("GET", core+"secrets", ""); return list.code == 200 })
		kept := sets.New[string]()
		for _, value := range list.get("items.#.data.k").Array() {
			kept.Insert(string(must(base64.StdEncoding.DecodeString(value.Str))))
		}
		h.kept = append(h.kept, kept)
	}
}

func (h *history) String() string {
	var outcomes [4]int
	var events, seams int
	for _, o := range h.ops {
		outcomes[o.outcome]++
	}
	for _, s := range h.streams {
		events, seams = events+len(s.events), seams+len(s.seams)
	}
	return fmt.Sprintf("%d operations done, %d in conflict, %d refused, %d unknown; %d events, %d moves to another server, %d lists; %d Secrets; %d surveys",
		outcomes[done], outcomes[conflict], outcomes[refused], outcomes[unknown], events, seams, len(h.streams), len(h.promised), len(h.pods))
}
