package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

func randomPod(r *rand.Rand) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pick(r, "a", "a-b", "b"), Name: fmt.Sprint(r.IntN(12)), Labels: map[string]string{}}}
	pod.Spec.NodeName = pick(r, "", "n1", "n2")
	for range r.IntN(3) {
		pod.Labels[pick(r, "x", "y")] = pick(r, "1", "2", "3")
		pod.OwnerReferences = append(pod.OwnerReferences, metav1.OwnerReference{UID: types.UID(pick(r, "u", "v"))})
	}
	return pod
}

func randomQuery(r *rand.Rand) Query {
	byLabel, _ := labels.Parse(pick(r, "", "", "x=1", "x in (1,2)", "x,y!=2", "!x", "x notin (1),y in (2,3)", "y>1", "z=1"))
	byField := pick(r, "", "", "spec.nodeName=", "spec.nodeName=n1", "spec.nodeName!=n1", "metadata.name=3", "metadata.namespace=a", "metadata.namespace=b,metadata.name=1")
	return Query{Namespace: pick(r, "", "", "a", "b"), Labels: byLabel, Fields: fields.ParseSelectorOrDie(byField), Owner: types.UID(pick(r, "", "", "u"))}
}

// naive is the specification of a query.
func naive(q Query, state map[string]*Entry) (selected []*Entry) {
	for _, path := range slices.Sorted(maps.Keys(state)) {
		pod := state[path].Object.(*corev1.Pod)
		if (q.Namespace == "" || q.Namespace == pod.Namespace) && q.Labels.Matches(labels.Set(pod.Labels)) &&
			q.Fields.Matches(fields.Set{NameField: pod.Name, NamespaceField: pod.Namespace, nodeField: pod.Spec.NodeName}) &&
			(q.Owner == "" || slices.Contains(pod.OwnerReferences, metav1.OwnerReference{UID: q.Owner})) {
			selected = append(selected, state[path])
		}
	}
	return selected
}

// follower rebuilds a query's result from a cursor's events.
type follower struct {
	query  Query
	cursor *Cursor
	state  map[string]*Entry
}

func (f *follower) catchUp(t *testing.T) {
	for len(f.cursor.Ready()) > 0 {
		<-f.cursor.Ready()
		events, _, err := f.cursor.Next()
		must(t, err)
		for _, event := range events {
			if f.state[event.path()] != event.Old {
				t.Fatalf("%+v: the event at %d does not follow the one before", f.query, event.Revision)
			}
			if f.state[event.path()] = event.New; event.New == nil {
				delete(f.state, event.path())
			}
		}
	}
}

func TestListsAndWatchesAgreeWithANaiveTwin(t *testing.T) {
	s := open(t, testConfig(t))
	c, r := s.Collection("pods"), rand.New(rand.NewPCG(1, 2))
	state, past := map[string]*Entry{}, map[int64]map[string]*Entry{}
	var revisions []int64
	var followers []*follower
	for step := range 600 {
		pod := randomPod(r)
		if old := state[pathOf(KeyOf(pod))]; old != nil && r.IntN(3) == 0 {
			remove(t, c, old)
			delete(state, old.path)
		} else {
			state[pathOf(KeyOf(pod))] = put(t, c, pod)
		}
		past[s.Revision()], revisions = maps.Clone(state), append(revisions, s.Revision())

		q, at := randomQuery(r), revisions[r.IntN(len(revisions))]
		if step%2 == 0 {
			at = s.Revision()
		}
		var listed []*Entry
		want := naive(q, past[at])
		for span := (Range{Revision: at, Limit: r.IntN(5), Count: true}); ; {
			page, err := c.List(q, span)
			must(t, err)
			listed = append(listed, page.Entries...)
			if int(page.Remaining) != len(want)-len(listed) {
				t.Fatalf("%+v at %d: %d listed and %d remain, of %d", q, at, len(listed), page.Remaining, len(want))
			}
			if span.After = page.Next; page.Next == "" {
				break
			}
		}
		if !slices.Equal(listed, want) {
			t.Fatalf("%+v at %d: listed %v, want %v", q, at, listed, want)
		}

		if step%10 == 0 {
			f := &follower{q, c.Watch(q, at), map[string]*Entry{}}
			for _, e := range want {
				f.state[e.path] = e
			}
			followers = append(followers, f)
		}
		f := followers[r.IntN(len(followers))]
		f.catchUp(t)
		if got, want := naive(f.query, f.state), naive(f.query, state); !slices.Equal(got, want) || len(got) != len(f.state) {
			t.Fatalf("%+v: watched %v, want %v", f.query, f.state, want)
		}
	}
}

func TestASelectiveListLooksOnlyAtWhatItReturns(t *testing.T) {
	c := newCollection(&Store{}, testConfig(t).Resources[0])
	for i := range 10_000 {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("ns", i/10), Name: fmt.Sprint(i),
			Labels: map[string]string{"all": "yes", "app": fmt.Sprint(i / 10)}, OwnerReferences: []metav1.OwnerReference{{UID: types.UID(fmt.Sprint(i / 10))}}}}
		pod.Spec.NodeName = fmt.Sprint(i / 10)
		path := pathOf(KeyOf(pod))
		c.apply(path, value{entry: newEntry(path, nil, pod, int64(i+1))}, int64(i+1))
	}
	looked := 0
	c.fields["probe"] = func(Object) string { looked++; return "" }
	for name, q := range map[string]Query{
		"namespace": {Namespace: "ns7"}, "owner": {Owner: "7"}, "label": {Labels: labels.Set{"all": "yes", "app": "7"}.AsSelector()},
		"node": {Fields: fields.OneTermEqualSelector(nodeField, "7")},
	} {
		terms := []fields.Selector{fields.OneTermNotEqualSelector("probe", "x")}
		if q.Fields != nil {
			terms = append(terms, q.Fields)
		}
		q.Fields, looked = fields.AndSelectors(terms...), 0
		if page, _ := c.List(q, Range{}); len(page.Entries) != 10 || looked != 10 {
			t.Errorf("by %s: looked at %d objects to return %d", name, looked, len(page.Entries))
		}
	}
}

func TestOnlyAWatcherThatMissedSomethingExpires(t *testing.T) {
	config := testConfig(t)
	config.OnSharedChange = nil
	s := open(t, config)
	c := s.Collection("configmaps")
	stalled, elsewhere := c.Watch(Query{}, s.Revision()), c.Watch(Query{Fields: fields.OneTermEqualSelector(NameField, "quiet")}, s.Revision())
	<-elsewhere.Ready()
	_, _, err := elsewhere.Next()
	must(t, err)
	for i := range historyBytes>>20 + 2 {
		put(t, c, data("busy", fmt.Sprint(i, strings.Repeat("x", 1<<20))))
	}
	if len(elsewhere.Ready()) > 0 {
		t.Error("a change to another name woke the watcher")
	}
	quiet := put(t, c, data("quiet", ""))
	if events, _, err := elsewhere.Next(); err != nil || len(events) != 1 || events[0].New != quiet {
		t.Errorf("the watcher of one name got %v, %v", events, err)
	}
	if _, _, err := stalled.Next(); !errors.Is(err, ErrExpired) {
		t.Errorf("the stalled watcher got %v", err)
	}
}

func FuzzWithVersion(f *testing.F) {
	for _, seed := range []string{`{"metadata":{}}`, `{"a":{"metadata":{}},"b":"\"metadata\":{\\","metadata":{"name":"x"}}`, `{"a":["metadata"],"metadata":{"a":1}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want, got map[string]any
		if json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		metadata, ok := want["metadata"].(map[string]any)
		if !ok {
			return
		}
		delete(metadata, "resourceVersion")
		stored, _ := json.Marshal(want)
		metadata["resourceVersion"] = "7"
		if err := json.Unmarshal(withVersion(stored, "7"), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s (%v)", stored, withVersion(stored, "7"), err)
		}
	})
}
