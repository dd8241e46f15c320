package api

import (
	"compress/gzip"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const asTable = "application/json;g=meta.k8s.io;v=v1;as=Table"

func TestAsUpstreamPagesAndExactListsShowOneRevision(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a", "b", "c"} {
		s.do("POST", "~/configmaps", configMap(name, "old")).is(201)
	}
	first := s.do("GET", "~/configmaps?limit=1", nil).has("metadata.remainingItemCount", "2")
	s.do("DELETE", "~/configmaps/b", nil).is(200)
	s.do("PUT", "~/configmaps/c", configMap("c", "new")).is(200)
	s.do("POST", "~/configmaps", configMap("d", "new")).is(201)

	token := first.get("metadata.continue")
	if url.QueryEscape(token) != token {
		t.Errorf("the token %q needs escaping", token)
	}
	for path, want := range map[string]string{
		"?limit=5&continue=" + token:                                     "b c",
		"?resourceVersionMatch=Exact&resourceVersion=" + first.version(): "a b c",
	} {
		page := s.do("GET", "~/configmaps"+path, nil).is(200).has("metadata.resourceVersion", first.version(), "metadata.continue", "")
		if page.names() != want || strings.Contains(string(page.text), "new") {
			t.Errorf("%s gave %s", path, page.text)
		}
	}
	s.do("GET", "~/configmaps?continue=nonsense", nil).is(400)
	s.do("GET", "~/configmaps?resourceVersionMatch=Exact", nil).is(422)
}

func TestAsUpstreamFieldSelectorsHoldForEveryVerb(t *testing.T) {
	s := start(t)
	from := s.do("POST", "~/pods", pod("first", "")).is(201).version()
	s.do("POST", "~/pods", pod("a", "one")).is(201)
	s.do("POST", "~/pods", pod("b", "two")).is(201)
	const onTwo = "~/pods?fieldSelector=spec.nodeName%3Dtwo"
	if got := s.do("GET", onTwo, nil).names(); got != "b" {
		t.Errorf("the list has %q", got)
	}
	var table metav1.Table
	if err := json.Unmarshal(s.do("GET", onTwo, nil, "Accept", asTable).text, &table); err != nil || len(table.Rows) != 1 || table.Rows[0].Cells[0] != "b" {
		t.Errorf("the table has %v, %v", table.Rows, err)
	}
	s.watch(onTwo+"&watch=1&resourceVersion="+from)().has("object.metadata.name", "b")
	s.do("DELETE", onTwo+"&gracePeriodSeconds=0", nil).is(200).has("kind", "PodList")
	if got := s.do("GET", "~/pods", nil).names(); got != "a first" {
		t.Errorf("%q are left", got)
	}
	const unknown = "~/pods?fieldSelector=spec.hostname%3Dx"
	s.do("GET", unknown, nil).is(400)
	s.do("GET", unknown+"&watch=1", nil).is(400)
	s.do("GET", unknown, nil, "Accept", asTable).is(400)
	s.do("DELETE", unknown, nil).is(400)
}

func TestAsUpstreamEventsAreOneObjectInTwoGroups(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a", "b"} {
		s.do("POST", "~/events", corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Message: "hello",
			InvolvedObject: corev1.ObjectReference{Namespace: s.ns, Name: "about-" + name},
		}).is(201)
	}
	events := "/apis/events.k8s.io/v1/namespaces/" + s.ns + "/events"
	from := s.do("GET", events+"/b", nil).has("apiVersion", "events.k8s.io/v1", "note", "hello", "regarding.name", "about-b").version()
	if got := s.do("GET", events+"?fieldSelector=regarding.name%3Dabout-b", nil).names(); got != "b" {
		t.Errorf("the view's own field selects %q", got)
	}
	s.do("DELETE", "~/events/a", nil).is(200)
	s.watch(events+"?watch=1&resourceVersion="+from)().has("type", "DELETED", "object.note", "hello", "object.apiVersion", "events.k8s.io/v1")
}

func TestAsUpstreamListsComeAsYAMLAndCompressed(t *testing.T) {
	s := start(t)
	large := strings.Repeat("x", 200_000)
	s.do("POST", "~/configmaps", configMap("a", large)).is(201)
	s.do("POST", "~/configmaps", "metadata: {name: b}", "Content-Type", "application/yaml").is(201)
	var fromYAML, fromGzip, pretty corev1.ConfigMapList
	compressed := s.do("GET", "~/configmaps", nil, "Accept-Encoding", "gzip")
	for list, err := range map[*corev1.ConfigMapList]error{
		&fromYAML: yaml.UnmarshalStrict(s.do("GET", "~/configmaps", nil, "Accept", "application/yaml").text, &fromYAML),
		&fromGzip: json.NewDecoder(must(gzip.NewReader(strings.NewReader(string(compressed.text))))).Decode(&fromGzip),
		&pretty:   json.Unmarshal(s.do("GET", "~/configmaps?pretty=true", nil).text, &pretty),
	} {
		if err != nil || list.Kind != "ConfigMapList" || len(list.Items) != 2 || list.Items[0].Data["v"] != large {
			t.Errorf("got %d items of a %q: %v", len(list.Items), list.Kind, err)
		}
	}
	if small := s.do("GET", "~/configmaps/b", nil, "Accept-Encoding", "gzip"); small.Header.Get("Content-Encoding") != "" {
		t.Error("a small answer was compressed")
	}
}
