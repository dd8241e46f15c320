package selection

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/proa-run/proa/internal/client"
)

func TestIndexFindsWhatAScanFinds(t *testing.T) {
	selectors := []string{"", "a=1", "a=2", "a=1,b=1", "a in (1,2)", "a in (1,2),b!=1", "!a", "b", "a notin (1)", "b=,a=1"}
	rapid.Check(t, func(t *rapid.T) {
		var index Index
		all := map[client.Key]labels.Selector{}
		namespaces := rapid.SampledFrom([]string{"x", "y"})
		for range 20 {
			key := client.Key{Namespace: namespaces.Draw(t, "namespace"), Name: rapid.StringMatching("[a-e]").Draw(t, "name")}
			if delete(all, key); rapid.IntRange(0, 4).Draw(t, "keep") > 0 {
				all[key], _ = labels.Parse(rapid.SampledFrom(selectors).Draw(t, "selector"))
			}
			index.Set(key, all[key])

			pod := &metav1.ObjectMeta{
				Namespace: namespaces.Draw(t, "pod's namespace"),
				Labels:    rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]string{"", "1", "2"})).Draw(t, "labels"),
			}
			var want []client.Key
			for key, selector := range all {
				if key.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels)) {
					want = append(want, key)
				}
			}
			got := index.Selecting(pod)
			for _, keys := range [][]client.Key{got, want} {
				slices.SortFunc(keys, func(a, b client.Key) int { return cmp.Compare(a.Name, b.Name) })
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

type countingSelector struct {
	labels.Selector
	tries *int
}

func (s countingSelector) Matches(l labels.Labels) bool {
	*s.tries++
	return s.Selector.Matches(l)
}

func TestALookUpSkipsSelectorsThatShareOnlyACommonLabel(t *testing.T) {
	var index Index
	var tries int
	for i := range 1000 {
		name := fmt.Sprint(i)
		index.Set(client.Key{Name: name}, countingSelector{labels.SelectorFromSet(labels.Set{"app": "shop", "part": name}), &tries})
	}
	got := index.Selecting(&metav1.ObjectMeta{Labels: map[string]string{"app": "shop", "part": "500"}})
	if len(got) != 1 || tries > 2 {
		t.Errorf("found %v by trying %d selectors; want one, by trying at most 2", got, tries)
	}
}
