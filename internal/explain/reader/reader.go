// Package reader reads any Kubernetes cluster for those who explain it, and never writes. It lists
// each resource once, and can keep some of those lists current.
package reader

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/client/remote"
)

// Some resources that are read in a way of their own.
var (
	Events     = corev1.SchemeGroupVersion.WithResource("events")
	Secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	ConfigMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
)

// Reader gives objects of built-in kinds in their Go types, and others unstructured. Of Secrets
// and ConfigMaps it gives only the metadata. All are shared, and must not be changed.
type Reader struct {
	// Host is the server's address, and Namespace the user's own.
	Host, Namespace string

	typed     *remote.Client
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	core      core.CoreV1Interface
	discovery *discovery.DiscoveryClient

	// life ends every request and watch. One who asks may leave sooner, without harm to the others.
	life     context.Context
	followed []client.Resource

	mu      sync.Mutex
	lists   map[listKey]*task[func() []client.Object]
	kinds   *task[[]Kind]
	changed chan struct{}
}

type listKey struct {
	resource  client.Resource
	namespace string
	warnings  bool
}

// New returns a reader that works until ctx ends. It watches the followed resources from when they
// are first listed. With any of those, it also forgets other lists after a while.
func New(ctx context.Context, config *rest.Config, namespace string, followed ...client.Resource) (*Reader, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	h, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	r := &Reader{Host: config.Host, Namespace: namespace, life: ctx, followed: followed, lists: map[listKey]*task[func() []client.Object]{}}
	return r, r.connect(config, h)
}

func (r *Reader) connect(config *rest.Config, h *http.Client) (err error) {
	if r.typed, err = remote.New(config); err != nil {
		return err
	}
	if r.dynamic, err = dynamic.NewForConfigAndClient(config, h); err != nil {
		return err
	}
	if r.metadata, err = metadata.NewForConfigAndClient(config, h); err != nil {
		return err
	}
	if r.core, err = core.NewForConfigAndClient(config, h); err != nil {
		return err
	}
	r.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, h)
	return err
}

// List returns the objects of a namespace, or of all for "", by name.
func (r *Reader) List(ctx context.Context, resource client.Resource, namespace string) ([]client.Object, error) {
	return r.list(ctx, listKey{resource, namespace, false})
}

// Warnings is List for the Events of that type.
func (r *Reader) Warnings(ctx context.Context, namespace string) ([]client.Object, error) {
	return r.list(ctx, listKey{Events, namespace, true})
}

func (r *Reader) list(ctx context.Context, key listKey) ([]client.Object, error) {
	r.mu.Lock()
	all := r.lists[listKey{key.resource, "", key.warnings}]
	if r.mu.Unlock(); key.namespace != "" && r.usable(all) {
		if objects, err := all.await(ctx); err == nil {
			return slices.DeleteFunc(slices.Clone(objects()), func(obj client.Object) bool { return obj.GetNamespace() != key.namespace }), nil
		}
	}
	objects, err := r.start(key).await(ctx)
	if err != nil {
		return nil, err
	}
	return objects(), nil
}

// Prepare begins to list what will soon be asked for.
func (r *Reader) Prepare(namespace string, resources ...client.Resource) {
	for _, resource := range resources {
		r.start(listKey{resource, namespace, false})
	}
}

func (r *Reader) start(key listKey) *task[func() []client.Object] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.usable(r.lists[key]) {
		r.lists[key] = begin(func() (func() []client.Object, bool, error) {
			var q client.Query
			if q.Namespace = key.namespace; key.warnings {
				q.Fields = fields.OneTermEqualSelector("type", corev1.EventTypeWarning)
			}
			// Who may list but not watch gets a new list now and then.
			if slices.Contains(r.followed, key.resource) && r.typed.MayWatch(r.life, key.resource, q) {
				objects, err := r.follow(key.resource, q)
				return objects, err == nil, err
			}
			objects, err := r.fetch(key.resource, q)
			return func() []client.Object { return objects }, false, err
		})
	}
	return r.lists[key]
}

func (r *Reader) usable(t *task[func() []client.Object]) bool {
	return t != nil && (r.followed == nil || t.fresh())
}

// patience bounds a list that goes to another server or through a webhook, either of which may be down.
const patience = 5 * time.Second

func (r *Reader) fetch(resource client.Resource, q client.Query) (objects []client.Object, err error) {
	if !onlyMetadata(resource) && remote.IsBuiltIn(resource) {
		return r.typed.FetchAll(r.life, resource, q)
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if onlyMetadata(resource) {
			return r.metadata.Resource(resource).Namespace(q.Namespace).List(ctx, options)
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return r.dynamic.Resource(resource).Namespace(q.Namespace).List(ctx, options)
	})
	list, _, err := pages.List(r.life, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return objects, meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, withoutContent(resource, item.(client.Object)))
		return nil
	})
}

func onlyMetadata(resource client.Resource) bool {
	return resource == Secrets || resource == ConfigMaps
}

// withoutContent gives metadata its kind, and drops the annotations, where kubectl keeps a copy of the values.
func withoutContent(resource client.Resource, obj client.Object) client.Object {
	if onlyMetadata(resource) {
		obj.SetAnnotations(nil)
		obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(map[client.Resource]string{Secrets: "Secret", ConfigMaps: "ConfigMap"}[resource]))
	}
	return obj
}
