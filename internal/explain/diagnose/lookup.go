package diagnose

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/screen"
)

// place is a resource in one namespace, or in all.
type place struct {
	resource  client.Resource
	namespace string
}

// index is the objects of a place.
type index struct {
	all []client.Object
	// failure is why nothing is known of them.
	failure error

	byName      map[client.Key]client.Object
	byOwner     map[types.UID][]client.Object
	byNamespace map[string][]client.Object
	// groups holds other indexes by name, each made when first needed.
	groups map[string]map[string][]client.Object
}

func newIndex(objects []client.Object, failure error) *index {
	x := &index{
		all: objects, failure: failure, byName: make(map[client.Key]client.Object, len(objects)),
		byOwner: map[types.UID][]client.Object{}, byNamespace: map[string][]client.Object{}, groups: map[string]map[string][]client.Object{},
	}
	for _, obj := range objects {
		x.byName[client.KeyOf(obj)] = obj
		x.byNamespace[obj.GetNamespace()] = append(x.byNamespace[obj.GetNamespace()], obj)
		for _, owner := range obj.GetOwnerReferences() {
			x.byOwner[owner.UID] = append(x.byOwner[owner.UID], obj)
		}
	}
	return x
}

func (e *exam) index(r client.Resource, namespace string) *index {
	at := place{r, namespace}
	if e.indexes[at] != nil {
		return e.indexes[at]
	}
	if e.wide && namespace != "" && e.index(r, "").failure == nil {
		e.indexes[at] = newIndex(e.index(r, "").byNamespace[namespace], nil)
		return e.indexes[at]
	}
	objects, err := e.reader.List(e.ctx, r, namespace)
	if !apierrors.IsNotFound(err) {
		e.note(err, "list", r.GroupResource().String(), namespace)
	}
	e.indexes[at] = newIndex(objects, err)
	return e.indexes[at]
}

func resourceOf[T client.Object]() client.Resource {
	kinds, _, _ := scheme.Scheme.ObjectKinds(reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T))
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return resource
}

func as[T client.Object](objects []client.Object) []T {
	typed := make([]T, len(objects))
	for i, obj := range objects {
		typed[i] = obj.(T)
	}
	return typed
}

func list[T client.Object](e *exam, namespace string) []T {
	return as[T](e.index(resourceOf[T](), namespace).all)
}

func readable[T client.Object](e *exam, namespace string) bool {
	return e.index(resourceOf[T](), namespace).failure == nil
}

// find returns an object, or nil. missing is set only if it is known not to exist.
func find[T client.Object](e *exam, namespace, name string) (obj T, missing bool) {
	x := e.index(resourceOf[T](), namespace)
	obj, found := x.byName[client.Key{Namespace: namespace, Name: name}].(T)
	return obj, !found && x.failure == nil
}

func owned[T client.Object](e *exam, owner client.Object) []T {
	return as[T](e.index(resourceOf[T](), owner.GetNamespace()).byOwner[owner.GetUID()])
}

// podsBy returns the pods that have a value, of those that a function of this name gives.
func (e *exam) podsBy(namespace, name, value string, values func(*corev1.Pod) []string) []*corev1.Pod {
	x := e.index(resourceOf[*corev1.Pod](), namespace)
	if x.groups[name] == nil {
		x.groups[name] = map[string][]client.Object{}
		for _, pod := range x.all {
			for _, v := range values(pod.(*corev1.Pod)) {
				x.groups[name][v] = append(x.groups[name][v], pod)
			}
		}
	}
	return as[*corev1.Pod](x.groups[name][value])
}

// selected returns the pods that a selector selects, but for those that have ended or are going.
func (e *exam) selected(namespace string, selector labels.Selector) (pods []*corev1.Pod) {
	terms, _ := selector.Requirements()
	narrowed := false
	for _, term := range terms {
		if value, exact := selector.RequiresExactMatch(term.Key()); exact {
			some := e.podsBy(namespace, "label "+term.Key(), value, func(p *corev1.Pod) []string { return []string{p.Labels[term.Key()]} })
			if !narrowed || len(some) < len(pods) {
				pods, narrowed = some, true
			}
		}
	}
	if !narrowed {
		pods = list[*corev1.Pod](e, namespace)
	}
	return podstate.Filter(pods, func(p *corev1.Pod) bool { return podstate.Active(p) && selector.Matches(labels.Set(p.Labels)) })
}

// warning returns the message of an object's latest Warning that has one of the reasons, or any if none is given.
func (e *exam) warning(obj client.Object, reasons ...string) string {
	return e.warningThat(obj, func(event *corev1.Event) bool { return len(reasons) == 0 || slices.Contains(reasons, event.Reason) })
}

func (e *exam) warningThat(obj client.Object, wanted func(*corev1.Event) bool) (message string) {
	scope := obj.GetNamespace()
	if e.wide && e.warningsIn("") != nil {
		scope = ""
	}
	var latest time.Time
	for _, event := range e.warningsIn(scope)[obj.GetUID()] {
		if at := reader.LastSeen(event); wanted(event) && !at.Before(latest) {
			latest, message = at, event.Message
		}
	}
	return message
}

func (e *exam) warningsIn(namespace string) map[types.UID][]*corev1.Event {
	if byObject, asked := e.warnings[namespace]; asked {
		return byObject
	}
	events, err := e.reader.Warnings(e.ctx, namespace)
	if e.note(err, "list", "events", namespace); err != nil {
		e.warnings[namespace] = nil
		return nil
	}
	byObject := map[types.UID][]*corev1.Event{}
	for _, event := range as[*corev1.Event](events) {
		byObject[event.InvolvedObject.UID] = append(byObject[event.InvolvedObject.UID], event)
	}
	e.warnings[namespace] = byObject
	return byObject
}

// insteadOf says what may have been meant by the name of an object that does not exist.
func (e *exam) insteadOf(r client.Resource, key client.Key) string {
	// A hint is worth no complaint about rights.
	near, _ := e.reader.List(e.ctx, r, key.Namespace)
	if name := screen.Closest(key.Name, namesOf(near)); name != "" {
		return fmt.Sprintf("There is one named %s.", name)
	}
	if key.Namespace == "" {
		return ""
	}
	everywhere, _ := e.reader.List(e.ctx, r, "")
	if i := slices.IndexFunc(everywhere, func(obj client.Object) bool { return obj.GetName() == key.Name }); i >= 0 {
		return fmt.Sprintf("There is one of that name in the namespace %s.", everywhere[i].GetNamespace())
	}
	return ""
}

func namesOf[T client.Object](objects []T) (names []string) {
	for _, obj := range objects {
		names = append(names, obj.GetName())
	}
	return names
}

// absent is the fault of an object that something names, and that does not exist.
func absent[T client.Object](e *exam, namespace, name string) *Cause {
	r, kind := resourceOf[T](), reflect.TypeFor[T]().Elem().Name()
	c := fault("Missing", Ref{r.Group, kind, namespace, name}, "does not exist").then("Create it, or name one that exists.")
	c.deepen = func(c *Cause) { c.quoting(e.insteadOf(r, client.Key{Namespace: namespace, Name: name})) }
	return c
}
