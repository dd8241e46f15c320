package api

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
)

const streamingList = "?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"

// watch returns a function that reads the next event.
func (s *server) watch(path string, headers ...string) func() answer {
	response, err := s.http.Do(s.request("GET", path, nil, headers...)) //nolint:bodyclose // The cleanup does.
	if err != nil || response.StatusCode != http.StatusOK {
		s.t.Fatalf("watch %s: %v, %v", path, response, err)
	}
	s.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func() answer { return answer{s.t, response, must(lines.ReadBytes('\n'))} }
}

func TestInitialEventsEndWithABookmarkAlsoWhenThereAreNone(t *testing.T) {
	s := start(t)
	for _, names := range [][]string{nil, {"a", "b"}} {
		for _, name := range names {
			s.do("POST", "~/configmaps", configMap(name, "")).is(201)
		}
		next := s.watch("~/configmaps" + streamingList)
		for _, name := range names {
			next().has("type", "ADDED", "object.metadata.name", name, "object.kind", "ConfigMap", "object.apiVersion", "v1")
		}
		mark := next().has("type", "BOOKMARK", "object.kind", "ConfigMap", "object.metadata.annotations", `{"k8s.io/initial-events-end":"true"}`)
		if version := mark.get("object.metadata.resourceVersion"); version == "0" || version == "" {
			t.Errorf("the bookmark is at %q", version)
		}
	}
}

func TestAsUpstreamLeavingASelectorSendsThePreviousObjectAtTheNewRevision(t *testing.T) {
	s := start(t)
	from := s.do("POST", "~/configmaps", configMap("a", "1")).is(201).version()
	next := s.watch("~/configmaps?watch=1&labelSelector=on&resourceVersion=" + from)
	s.do("PATCH", "~/configmaps/a", `{"metadata":{"labels":{"on":"1"}}}`).is(200)
	s.do("PATCH", "~/configmaps/a", `{"data":{"v":"2"}}`).is(200)
	left := s.do("PATCH", "~/configmaps/a", `{"metadata":{"labels":null},"data":{"v":"3"}}`).is(200)
	next().has("type", "ADDED", "object.data.v", "1")
	next().has("type", "MODIFIED", "object.data.v", "2")
	next().has("type", "DELETED", "object.data.v", "2", "object.kind", "ConfigMap", "object.metadata.resourceVersion", left.version())
}

func TestAsUpstreamAWatchFromAListMissesNothing(t *testing.T) {
	s := start(t)
	const writers, each = 8, 15
	maps := s.CoreV1().ConfigMaps(s.ns)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				must(maps.Create(t.Context(), configMap(fmt.Sprint(w, "-", i), ""), metav1.CreateOptions{}))
			}
		})
	}
	for range 10 {
		wg.Go(func() {
			list := must(maps.List(t.Context(), metav1.ListOptions{}))
			seen := map[string]bool{}
			for _, item := range list.Items {
				seen[item.Name] = true
			}
			events := must(maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion}))
			defer events.Stop()
			for last := must(strconv.Atoi(list.ResourceVersion)); len(seen) < writers*each; {
				added := (<-events.ResultChan()).Object.(*corev1.ConfigMap)
				version := must(strconv.Atoi(added.ResourceVersion))
				if seen[added.Name] || version <= last {
					t.Errorf("%s came at %d, after %d; seen before: %t", added.Name, version, last, seen[added.Name])
				}
				seen[added.Name], last = true, version
			}
		})
	}
	wg.Wait()
}

func TestAWatchEndsAtItsTimeoutWithABookmark(t *testing.T) {
	s := start(t)
	from := s.do("GET", "~/configmaps", nil).version()
	latest := s.do("POST", "~/secrets", `{"metadata":{"name":"elsewhere"}}`).is(201).version()
	mark := s.do("GET", "~/configmaps?watch=1&timeoutSeconds=1&allowWatchBookmarks=true&resourceVersion="+from, nil).has("type", "BOOKMARK")
	if got := mark.get("object.metadata.resourceVersion"); must(strconv.Atoi(got)) < must(strconv.Atoi(latest)) {
		t.Errorf("the bookmark is at %s, before %s", got, latest)
	}
	if plain := s.do("GET", "~/configmaps?watch=1&timeoutSeconds=1", nil).is(200); len(plain.text) > 0 {
		t.Errorf("a watch that asked for no bookmarks got %s", plain.text)
	}
}

func TestHistoryThatIsGoneIs410(t *testing.T) {
	s := startWith(t, cluster.Config{Retention: 50 * time.Millisecond})
	old := s.do("POST", "~/configmaps", configMap("a", "")).version()
	s.do("POST", "~/configmaps", configMap("b", ""))
	token := s.do("GET", "~/configmaps?limit=1", nil).get("metadata.continue")
	s.do("POST", "~/configmaps", configMap("c", ""))
	clustertest.Eventually(t, "the token expires", func() bool { return s.do("GET", "~/configmaps?continue="+token, nil).StatusCode == http.StatusGone })
	s.do("GET", "~/configmaps?resourceVersionMatch=Exact&resourceVersion="+old, nil).is(410).has("reason", "Expired")
	s.watch("~/configmaps?watch=1&resourceVersion="+old)().has("type", "ERROR", "object.kind", "Status", "object.code", "410")
	rest := s.do("GET", "~/configmaps?continue="+token, nil).get("metadata.continue")
	if got := s.do("GET", "~/configmaps?continue="+rest, nil).is(200).names(); got != "b c" {
		t.Errorf("the rest of the list is %q", got)
	}
}

func TestAsUpstreamAWatchOfWhatIsNotServedIs404(t *testing.T) {
	s := start(t)
	s.do("GET", "~/widgets?watch=1", nil).is(404)
	s.do("GET", "/apis/example.com/v1/widgets?watch=1", nil).is(404)
}

func TestAsUpstreamMetadataOnlyClientsGetOnlyMetadata(t *testing.T) {
	s := start(t)
	const as = "application/json;g=meta.k8s.io;v=v1;as="
	from := s.do("POST", "~/configmaps", configMap("a", "1")).version()
	s.do("GET", "~/configmaps/a", nil, "Accept", as+"PartialObjectMetadata").has("kind", "PartialObjectMetadata", "metadata.name", "a", "data", "")
	list := s.do("GET", "~/configmaps", nil, "Accept", as+"PartialObjectMetadataList").has("kind", "PartialObjectMetadataList", "apiVersion", "meta.k8s.io/v1")
	if list.names() != "a" || strings.Contains(string(list.text), `"data"`) {
		t.Errorf("the list is %s", list.text)
	}
	s.do("DELETE", "~/configmaps/a", nil).is(200)
	s.watch("~/configmaps?watch=1&resourceVersion="+from, "Accept", as+"PartialObjectMetadata")().
		has("type", "DELETED", "object.kind", "PartialObjectMetadata", "object.metadata.name", "a", "object.data", "")
}

func TestAWatchRunsOverAWebSocket(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("a", "1"))
	dialer := websocket.Dialer{TLSClientConfig: must(rest.TLSConfigFor(s.config))}
	url := strings.Replace(s.request("GET", "~/configmaps?watch=1", nil).URL.String(), "https", "wss", 1)
	socket, response, err := dialer.Dial(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	defer socket.Close()
	s.do("DELETE", "~/configmaps/a", nil)
	for _, want := range []watch.EventType{watch.Added, watch.Deleted} {
		var event metav1.WatchEvent
		if err := socket.ReadJSON(&event); err != nil || event.Type != string(want) {
			t.Fatalf("got %+v, %v; want %s", event, err, want)
		}
	}
}

// withoutStreamingLists makes an informer list and then watch, as older client-go does.
type withoutStreamingLists struct{ kubernetes.Interface }

func (withoutStreamingLists) IsWatchListSemanticsUnSupported() bool { return true }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestInformersSyncWithAndWithoutStreamingLists(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("before", ""))
	for i, format := range []string{"application/json", "application/vnd.kubernetes.protobuf"} {
		for _, streaming := range []bool{true, false} {
			config := rest.CopyConfig(s.config)
			config.ContentType = format
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return roundTripper(func(r *http.Request) (*http.Response, error) {
					if r.URL.Query().Has("sendInitialEvents") != streaming {
						t.Errorf("streaming is %t, but the informer asked for %s", streaming, r.URL)
					}
					return next.RoundTrip(r)
				})
			})
			var clients kubernetes.Interface = kubernetes.NewForConfigOrDie(config)
			if !streaming {
				clients = withoutStreamingLists{clients}
			}
			informer := informers.NewSharedInformerFactory(clients, 0).Core().V1().ConfigMaps().Informer()
			go informer.RunWithContext(t.Context())
			cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
			holds := func(name string) bool { _, ok, _ := informer.GetStore().GetByKey(s.ns + "/" + name); return ok }
			if !holds("before") {
				t.Errorf("%s, streaming %t: synced without the first object", format, streaming)
			}
			after := fmt.Sprint("after-", i, streaming)
			s.do("POST", "~/configmaps", configMap(strings.ReplaceAll(after, " ", ""), "")).is(201)
			clustertest.Eventually(t, "the informer sees "+after, func() bool { return holds(strings.ReplaceAll(after, " ", "")) })
		}
	}
}

func TestAWatcherThatStopsReadingCostsOnlyItsOwnStream(t *testing.T) {
	s := start(t)
	stalled := must(s.http.Do(s.request("GET", "~/configmaps?watch=1", nil))) //nolint:bodyclose // It cannot see through must.
	defer stalled.Body.Close()
	next := s.watch("~/configmaps?watch=1")
	s.do("POST", "~/configmaps", configMap("big", strings.Repeat("x", 1000_000))).is(201)
	next()
	// This is more than the history and the connection's buffers hold together.
	for i := range 48 {
		s.do("PATCH", "~/configmaps/big", fmt.Sprintf(`{"data":{"n":"%d"}}`, i), "Accept", "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata").is(200)
		if event := next().text; !strings.Contains(string(event), fmt.Sprintf(`"n":"%d"`, i)) {
			t.Fatalf("the reading watcher missed change %d", i)
		}
	}
	all := strings.Split(strings.TrimSpace(string(must(io.ReadAll(stalled.Body)))), "\n")
	answer{t, stalled, []byte(all[len(all)-1])}.has("type", "ERROR", "object.code", "410")
}
