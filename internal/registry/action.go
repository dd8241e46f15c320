package registry

import (
	"context"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/store"
)

// Action answers a post that stores no object of its own, such as a review or an eviction. It may
// change body and return it.
type Action func(ctx context.Context, req *Request, body Object) (runtime.Object, error)

// Answer sets the action of a kind that is a question.
func (r *Registry) Answer(resource schema.GroupVersionResource, action Action) {
	r.Endpoint(resource, "").action = action
}

// AddAction serves a subresource that takes a body of its own kind.
func (r *Registry) AddAction(resource schema.GroupVersionResource, subresource string, body schema.GroupVersionKind, newBody func() Object, action Action) {
	r.add(Endpoint{
		Kind: r.Endpoint(resource, "").Kind, Subresource: subresource,
		Body: body, New: newBody, Verbs: []string{"create"}, action: action,
	})
}

func (e *Endpoint) post(ctx context.Context, req *Request, body Object) (outcome Outcome, err error) {
	if body.GetName() == "" && e.Body.Kind == "TokenRequest" {
		body.SetName(req.Name)
	}
	if err := e.address(req, body); err != nil {
		return outcome, err
	}
	e.defaults(body)
	if e.Subresource == "" && strings.HasSuffix(e.Body.Kind, "Review") {
		body = e.track(req, body, nil)
	}
	w := e.newWrite(req, Create, body, nil)
	defer func() { w.end(err == nil && !req.DryRun) }()
	if err := w.mutate(ctx); err != nil {
		return outcome, apiError(err)
	}
	if e.Subresource == "" {
		if err := invalid(e.Body, body.GetName(), e.Kind.Validate(body, nil)); err != nil {
			return outcome, err
		}
	}
	if err := w.admit(ctx); err != nil {
		return outcome, apiError(err)
	}
	answer, err := e.action(ctx, req, body)
	return Outcome{Item: Item{Object: answer}, Created: true}, apiError(err)
}

// succeeded is the answer of an action that has nothing to say.
func succeeded() *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusSuccess, Code: http.StatusCreated,
	}
}

// AddComputed serves a read-only kind whose objects are made when asked for.
func (r *Registry) AddComputed(k *kinds.Kind, objects func() []Object) {
	stamped := func() []Object {
		all := objects()
		for _, obj := range all {
			obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
		}
		return all
	}
	r.add(Endpoint{Kind: k, Body: k.GroupVersionKind(), New: k.New, Verbs: []string{"get", "list"}, computed: stamped})
}

func (e *Endpoint) getComputed(name string) (Item, error) {
	for _, obj := range e.computed() {
		if obj.GetName() == name {
			return Item{Object: obj}, nil
		}
	}
	return Item{}, apierrors.NewNotFound(e.groupResource(), name)
}

func (e *Endpoint) listComputed(q store.Query) (list List) {
	for _, obj := range e.computed() {
		if (q.Labels == nil || q.Labels.Matches(labels.Set(obj.GetLabels()))) && (q.Fields == nil || q.Fields.Matches(e.fieldsOf(obj))) {
			list.Items = append(list.Items, Item{Object: obj})
		}
	}
	return list
}
