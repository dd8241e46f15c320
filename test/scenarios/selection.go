package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

type object = unstructured.Unstructured

// selection is the words "[COUNT] KIND[/NAME] [TEST...] [with OPTION=VALUE...]".
type selection struct {
	count int
	// orMore makes count a minimum.
	orMore     bool
	kind, name string
	tests      []test
	options    map[string]string
}

func parseSelection(words []string) (selection, error) {
	s := selection{count: 1, options: map[string]string{}}
	if i := slices.Index(words, "with"); i >= 0 {
		for _, option := range words[i+1:] {
			key, value, _ := strings.Cut(option, "=")
			s.options[key] = value
		}
		words = words[:i]
	}
	if len(words) > 0 {
		if n, err := strconv.ParseUint(words[0], 10, 16); err == nil || words[0] == "no" {
			s.count, words = int(n), words[1:]
		} else if words[0] == "some" {
			s.orMore, words = true, words[1:]
		}
	}
	if len(words) == 0 {
		return s, errors.New("the step names no kind")
	}
	s.kind, s.name, _ = strings.Cut(words[0], "/")
	for _, word := range words[1:] {
		t, err := parseTest(word)
		if err != nil {
			return s, err
		}
		s.tests = append(s.tests, t)
	}
	return s, nil
}

// resource takes a kind as kubectl does: singular or plural, with its group if it needs one.
func (p *player) resource(kind string) (dynamic.ResourceInterface, error) {
	gvk, err := p.mapper.KindFor(schema.ParseGroupResource(kind).WithVersion(""))
	if err != nil {
		return nil, err
	}
	return p.resourceOf(gvk, p.namespace)
}

func (p *player) resourceOf(gvk schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, error) {
	mapping, err := p.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return p.dynamic.Resource(mapping.Resource), nil
	}
	return p.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

// find returns the objects that s selects, by name. If they are not as many as it says, the error
// is unmet and shows what each candidate has.
func (p *player) find(ctx context.Context, s selection) ([]*object, error) {
	api, err := p.resource(s.kind)
	if err != nil {
		return nil, err
	}
	list, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var found []*object
	var seen strings.Builder
	for i := range list.Items {
		obj := &list.Items[i]
		if s.name != "" && obj.GetName() != s.name {
			continue
		}
		seen.WriteString("\n\t" + obj.GetName())
		passes := true
		for _, t := range s.tests {
			value := lookUp(obj.Object, t.path)
			passes = passes && t.passes(value)
			fmt.Fprintf(&seen, " %s=%s", t.field, value)
		}
		if passes {
			found = append(found, obj)
		}
	}
	if len(found) < s.count || len(found) > s.count && !s.orMore {
		return nil, unmet{fmt.Errorf("%d match, not %d%s", len(found), s.count, &seen)}
	}
	return found, nil
}

func (p *player) check(ctx context.Context, s selection) error {
	_, err := p.find(ctx, s)
	return err
}

// each waits until the words select at least as many objects as they say, and acts on the first of them.
func (p *player) each(ctx context.Context, words []string, act func(api dynamic.ResourceInterface, obj *object, options map[string]string) error) error {
	s, err := parseSelection(words)
	if err != nil {
		return err
	}
	api, err := p.resource(s.kind)
	if err != nil {
		return err
	}
	s.orMore = true
	var found []*object
	err = await(ctx, func() (err error) {
		found, err = p.find(ctx, s)
		return err
	})
	for i := 0; i < s.count && err == nil; i++ {
		err = act(api, found[i], s.options)
	}
	return err
}
