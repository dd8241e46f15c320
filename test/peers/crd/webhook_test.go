package crd

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/vishvananda/netlink"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/ask"
)

func TestEveryVerbConverts(t *testing.T) {
	everywhere(t, func(s server) {
		s.hooked()
		created := s.Post(v2, widget("v2", "a", "replicas: 2, endpoint: {host: h}, color: red")).Is(201).Has("spec", `{"color":"red","endpoint":{"host":"h"},"replicas":2}`)
		next := s.watch(v2 + "?fieldSelector=spec.replicas=3&resourceVersion=" + created.Field("metadata.resourceVersion"))
		s.Get(v1+"/a").Has("spec", `{"count":2,"host":"h"}`)
		s.Do("PUT", v2+"/a", created.Text).Is(200).Has("metadata.resourceVersion", created.Field("metadata.resourceVersion"))
		s.Do("PATCH", v1+"/a", `{"spec":{"count":3}}`).Is(200).Has("metadata.generation", "2")
		if event := next(); event.Get("type").Str != "ADDED" || event.Get("object.spec.replicas").Int() != 3 {
			s.Errorf("the watch says %s", event)
		}
		s.Get(v2+"?fieldSelector=spec.replicas=3").Has("items.#.spec.color", `["red"]`)
		s.Do("PATCH", v2+"/a/status", `{"status":{"ready":1}}`).Is(200).Has("status.ready", "1", "metadata.generation", "2")
		s.Do("PATCH", v2+"/a/scale", `{"spec":{"replicas":4}}`).Is(200)
		s.Get(v1+"/a/scale").Has("spec.replicas", "4", "status.replicas", "1")
		s.apply(v1+"/b", "ann", widget("v1", "b", "count: 1, host: h")).Is(201)
		s.apply(v2+"/b", "bob", widget("v2", "b", "replicas: 2")).Is(409, "ann", "spec.count")
		s.apply(v2+"/b", "ann", widget("v2", "b", "replicas: 2")).Is(200).Has("spec.replicas", "2", "spec.endpoint.host", "")
		s.Do("DELETE", v2+"?fieldSelector=spec.replicas=4", "").Is(200).Has("items.#.apiVersion", `["example.com/v2"]`)
		s.Get(v1).Has("items.#.metadata.name", `["b"]`)
	})
}

func TestOnlyLabelsAndAnnotationsMayChange(t *testing.T) {
	everywhere(t, func(s server) {
		s.hooked().spoil(each(func(_, metadata object) {
			metadata["labels"], metadata["finalizers"], metadata["generation"] = object{"a": "b"}, []string{"example.com/x"}, 9
		}))
		s.fill(1)
		s.Get(v2+"/w0").Is(200).Has("metadata.labels.a", "b", "metadata.finalizers", "", "metadata.generation", "1")
	})
}

func TestAddressesAreChecked(t *testing.T) {
	s := startProa(t)
	for _, url := range []string{"http://example.com", "https://me@example.com", "https://example.com?a=b", "https://example.com#a"} {
		s.Post(definitions, withWebhook("url: '"+url+"'", "v1")).Is(422, "spec.conversion.webhookClientConfig.url")
	}
	s.Post(definitions+"?dryRun=All", withWebhook("url: 'https://localhost'", "v1")).Is(201, "loopback")
	s.Post(definitions+"?dryRun=All", manifest("widgets", "served: true\n      storage: true", "served: false\n      storage: true")).Is(201, "stored but not served")
	s.Post(definitions+"?dryRun=All", withWebhook("service: {namespace: default, name: hook}", "v1")).Has("spec.conversion.webhook.clientConfig.service.port", "443")
}

func TestABadAnswerIs422AndStoresNothing(t *testing.T) {
	s := startProa(t)
	h := s.hooked()
	s.fill(1)
	for words, after := range map[string]func(object){
		"out of paint":       func(r object) { r["result"] = object{"status": "Failure", "message": "out of paint"} },
		`the uid "other"`:    func(r object) { r["uid"] = "other" },
		"0 objects for 1":    func(r object) { r["convertedObjects"] = nil },
		"returned null":      func(r object) { r["convertedObjects"] = []any{nil} },
		"no ConversionRevie": func(r object) { r["convertedObjects"] = "some" },
		`"example.com/v9"`:   each(func(o, _ object) { o["apiVersion"] = "example.com/v9" }),
		"changed the kind":   each(func(o, _ object) { o["kind"] = "Other" }),
		"kind, name":         each(func(_, metadata object) { metadata["name"] = "other" }),
		"or UID":             each(func(_, metadata object) { metadata["uid"] = "other" }),
		"metadata.labels":    each(func(_, metadata object) { metadata["labels"] = object{"no good": ""} }),
	} {
		h.spoil(after)
		s.Post(v2, widget("v2", "a", "")).Is(422, "widgets.example.com", words)
		s.Get(v2).Is(422, words)
	}
	s.Get(v1).Has("items.#", "1")
	if n := s.metric(`proa_conversion_errors_total{crd_name="widgets.example.com",type="uid"}`); n < 2 {
		t.Errorf("%v errors are counted", n)
	}
}

func TestAWebhookOutOfReachIs500(t *testing.T) {
	s := startProa(t)
	h := s.hooked()
	s.fill(1)
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	must(0, closed.Close())
	for _, c := range [][]string{
		{"url: 'https://" + closed.Addr().String() + "'", closed.Addr().String(), "refused"},
		{"url: '" + h.URL + "'", h.Listener.Addr().String(), "certificate"},
		{"url: 'https://hook.invalid'", "hook.invalid", "lookup"},
		{"service: {namespace: default, name: absent}", "absent"},
	} {
		s.Do("PUT", widgetsCRD, strings.Replace(withWebhook(c[0], "v1"), "metadata:\n", "metadata:\n  resourceVersion: '"+s.Get(widgetsCRD).Field("metadata.resourceVersion")+"'\n", 1)).Is(200)
		s.Get(v2+"/w0").Is(500, append(c[1:], "widgets.example.com")...)
	}
	s.Post(v2, widget("v2", "a", "")).Is(500)
	s.Post(v1, widget("v1", "b", "")).Is(201)
	s.Get(v1).Has("items.#.metadata.name", `["b","w0"]`)
	s.Do("DELETE", widgetsCRD, "").Is(200)
	s.eventually("the definition goes without its webhook", func() bool { return s.Get(widgetsCRD).Code == 404 })
}

func TestTheNextReviewVersionIsTriedAndRemembered(t *testing.T) {
	s := startProa(t)
	h := s.newHook()
	s.define(withWebhook(h.address(), "v3, v1, v1beta1"))
	h.intercept(func(w http.ResponseWriter, review object) bool {
		refused := review["apiVersion"] != "apiextensions.k8s.io/v1beta1"
		if refused {
			http.Error(w, "Unsupported group version kind", http.StatusBadRequest)
		}
		return refused
	})
	s.fill(2)
	s.counts(&h.calls, 2, func() { s.Get(v2 + "/w0").Is(200) })
	s.counts(&h.calls, 1, func() { s.Get(v2 + "/w1").Is(200) })
}

func TestEachStateIsConvertedOnce(t *testing.T) {
	s := startProa(t)
	h := s.hooked()
	s.counts(&h.calls, 0, func() {
		s.fill(1200)
		s.Do("PATCH", v1+"/w0", `{"spec":{"count":1}}`).Is(200)
		s.Get(v1).Is(200)
	})
	s.counts(&h.calls, 3, func() { s.Get(v2).Has("items.#", "1200") })
	var since string
	s.counts(&h.calls, 0, func() { since = s.Get(v2).Field("metadata.resourceVersion") })
	var watchers []func() gjson.Result
	for range 100 {
		watchers = append(watchers, s.watch(v2+"?resourceVersion="+since))
	}
	s.counts(&h.objects, 1, func() {
		s.Do("PATCH", v1+"/w0", `{"spec":{"count":2}}`).Is(200)
		for _, next := range watchers {
			if event := next(); event.Get("object.spec.replicas").Int() != 2 {
				t.Fatalf("a watcher got %s", event)
			}
		}
	})
	if hits := s.metric(`proa_conversion_cache_lookups_total{crd_name="widgets.example.com",result="hit"}`); hits < 1299 {
		t.Errorf("%v hits are counted", hits)
	}
	// These carry the same resourceVersion.
	s.Do("PATCH", v2+"/w0?dryRun=All", `{"spec":{"replicas":7}}`).Has("spec.replicas", "7")
	s.Get(v2+"/w0").Has("spec.replicas", "2")
	s.Do("PATCH", v2+"/w0", `{"spec":{"replicas":8}}`).Has("spec.replicas", "8")
	s.Get(v1+"/w0").Has("spec.count", "8")
}

func TestWaitingEventsShareACall(t *testing.T) {
	s := startProa(t)
	h := s.hooked()
	since := s.Get(v1).Field("metadata.resourceVersion")
	s.fill(50)
	s.counts(&h.calls, 1, func() {
		next := s.watch(v2 + "?resourceVersion=" + since)
		for range 50 {
			if event := next(); event.Get("object.apiVersion").Str != "example.com/v2" {
				t.Fatalf("got %s", event)
			}
		}
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	t.Parallel()
	for size, again := range map[int64]int64{-1: 1, 20_000: 0} {
		s := start(t, cluster.Config{ConversionCache: size})
		h := s.hooked()
		s.fill(100)
		s.Get(v2).Has("items.#", "100")
		s.counts(&h.calls, 1, func() { s.Get(v2 + "/w0").Is(200) })
		s.counts(&h.calls, again, func() { s.Get(v2 + "/w0").Is(200) })
		if held := s.metric("proa_conversion_cache_bytes"); held > float64(max(size, 0)) {
			t.Errorf("a cache of %d bytes holds %v", size, held)
		}
	}
}

func TestAnOutageIsRetriedBridgedAndOutlived(t *testing.T) {
	s := startProa(t)
	h := s.hooked()
	s.fill(2)
	var failures atomic.Int64
	h.intercept(func(w http.ResponseWriter, _ object) bool {
		if failures.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	failures.Store(2)
	s.counts(&h.calls, 3, func() { s.Get(v2).Is(200) })

	failures.Store(1 << 30)
	s.clock.Advance(time.Hour)
	s.Get(v2).Is(200, "is down").Has("items.#", "2")
	s.Do("PATCH", v1+"/w1", `{"spec":{"count":5}}`).Is(200)
	s.Get(v2 + "/w1").Is(500)
	s.Get(v2).Is(500)
	s.eventually("a request fails fast", func() bool { return strings.Contains(s.Get(v2+"/w1").Text, "not called again") })
	s.Get(v2+"/w0").Is(200, "is down")
	if state, up := s.metric("proa_conversion_breaker_state"), s.metric("proa_conversion_webhook_up"); state != 2 || up != 0 {
		t.Errorf("the breaker's state is %v, and up is %v", state, up)
	}

	h.mend()
	s.eventually("a probe closes the breaker", func() bool { return s.Get(v2+"/w1").Field("spec.replicas") == "5" })
	if warnings := s.Get(v2).Is(200).Header["Warning"]; warnings != nil || s.metric("proa_conversion_webhook_up") != 1 {
		t.Errorf("it still warns: %v", warnings)
	}
	if s.metric(`apiserver_crd_conversion_webhook_duration_seconds_count{crd_name="widgets.example.com",from_version="v1",succeeded="true",to_version="v2"}`) < 2 {
		t.Error("the calls are not timed")
	}
}

func TestAHangingWebhookHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	s := start(t, cluster.Config{Security: cluster.Security{Seats: 4}})
	h, release := s.hooked(), make(chan struct{})
	h.intercept(func(http.ResponseWriter, object) bool { <-release; return false })
	const waiting = 20
	codes := make(chan int, waiting)
	for i := range waiting {
		go func() { codes <- s.Post(v2, widget("v2", fmt.Sprint("slow", i), "")).Code }()
	}
	func() {
		defer close(release)
		s.eventually("all wait for the webhook", func() bool { return h.calls.Load() == waiting })
		s.Post(v1, widget("v1", "quick", "")).Is(201)
		s.Post("/api/v1/namespaces/default/configmaps", "{metadata: {name: quick}}").Is(201)
	}()
	for range waiting {
		if code := <-codes; code != 201 {
			t.Errorf("a create got %d", code)
		}
	}
}

// behindService returns the clientConfig of a new Service, whose endpoint is at an address of this test's network.
func (s server) behindService(handler http.Handler) string {
	isolate.Require(s)
	const address = "192.0.2.7"
	must(0, netlink.AddrReplace(must(netlink.LinkByName("lo")), must(netlink.ParseAddr(address+"/32"))))
	backend := httptest.NewUnstartedServer(handler)
	must(0, backend.Listener.Close())
	backend.Listener = must(net.Listen("tcp", address+":0"))
	backend.TLS = &tls.Config{Certificates: []tls.Certificate{must(s.proa.Authority().IssueServer("hook.default.svc"))}}
	backend.StartTLS()
	s.Cleanup(backend.Close)
	s.Post("/api/v1/namespaces/default/services", "{metadata: {name: hook}, spec: {ports: [{port: 443}]}}").Is(201)
	s.Post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", fmt.Sprintf(`{metadata: {name: hook, labels: {kubernetes.io/service-name: hook}},
 addressType: IPv4, endpoints: [{addresses: [%s]}], ports: [{port: %d}]}`, address, backend.Listener.Addr().(*net.TCPAddr).Port)).Is(201)
	return "service: {namespace: default, name: hook, path: /convert}, caBundle: " + base64.StdEncoding.EncodeToString(s.proa.Authority().PEM)
}

func TestAServiceConvertsAndIsReachedThroughTheAPI(t *testing.T) {
	s := startProa(t)
	h := s.newHook()
	s.define(withWebhook(s.behindService(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/convert" || r.Header.Get("Authorization")+r.Header.Get("Impersonate-User") != "" {
			t.Errorf("the webhook got %s with %v", r.URL, r.Header)
		}
		h.Config.Handler.ServeHTTP(w, r)
	})), "v1"))
	s.fill(1)
	s.Get(v2+"/w0").Is(200).Has("spec.replicas", "0")
	s.asJob("crd migrate widgets.example.com --to v2 --job", "1 objects were rewritten")

	const services = "/api/v1/namespaces/default/services"
	ask.New(t, must(s.proa.UserConfig("ann"))).Post(services+"/https:hook:443/proxy/convert", "").Is(403, "services/proxy")
	s.Get(services + "/absent/proxy/").Is(404)
	s.Post(services, "{metadata: {name: out}, spec: {type: ExternalName, externalName: localhost}}").Is(201)
	s.Get(services+"/out:80/proxy/").Is(503, "outside the cluster")
}
