package garbage

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

const reasonInvalidNamespace = "OwnerRefInvalidNamespace"

var errNamespacedOwner = errors.New("a cluster-wide object cannot have an owner that lives in a namespace")

// locate says where the owner that ref names would be.
func (c *collector) locate(dependent client.Object, ref metav1.OwnerReference) (item, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	r, ok := c.inventory.OfKind(kind)
	switch {
	case !ok:
		return item{}, fmt.Errorf("owner %q may or may not exist: the cluster serves no kind %s", ref.Name, kind)
	case !r.Namespaced:
		return item{r.Resource, client.Key{Name: ref.Name}}, nil
	case dependent.GetNamespace() == "":
		return item{}, errNamespacedOwner
	default:
		return item{r.Resource, client.Key{Namespace: dependent.GetNamespace(), Name: ref.Name}}, nil
	}
}

func (c *collector) cachedFate(owner item, ref metav1.OwnerReference) fate {
	named, ok := c.env.Client.Get(owner.resource, owner.key)
	if !ok {
		return gone
	}
	return fateOf(ref, named)
}

func (c *collector) ownersAlive(obj client.Object) bool {
	for _, ref := range obj.GetOwnerReferences() {
		if owner, err := c.locate(obj, ref); err != nil || c.cachedFate(owner, ref) != alive {
			return false
		}
	}
	return true
}

// confirmedFates judges each owner of obj. Absence from the cache never makes an owner gone.
func (c *collector) confirmedFates(ctx context.Context, obj client.Object) ([]fate, error) {
	fates := make([]fate, len(obj.GetOwnerReferences()))
	for i, ref := range obj.GetOwnerReferences() {
		var err error
		if fates[i], err = c.confirmedFate(ctx, obj, ref); err != nil {
			return nil, err
		}
	}
	return fates, nil
}

func (c *collector) confirmedFate(ctx context.Context, obj client.Object, ref metav1.OwnerReference) (fate, error) {
	owner, err := c.locate(obj, ref)
	if errors.Is(err, errNamespacedOwner) {
		c.env.Record(ctx, obj, loop.Event{Warning: true, Reason: reasonInvalidNamespace,
			Message: fmt.Sprintf("The reference to %s %q has no effect: %v", ref.Kind, ref.Name, err)})
		return alive, nil
	}
	if _, seenToGo := c.deleted.Get(ref.UID); seenToGo {
		return gone, nil
	}
	if err != nil {
		return alive, err
	}
	if cached := c.cachedFate(owner, ref); cached != gone {
		return cached, nil
	}
	named, err := c.env.Client.Fetch(ctx, owner.resource, owner.key)
	if err != nil && !apierrors.IsNotFound(err) {
		return alive, fmt.Errorf("look for owner %s %q: %w", ref.Kind, ref.Name, err)
	}
	if err == nil && named.GetUID() == ref.UID {
		return fateOf(ref, named), nil
	}
	c.warnOfForeignOwner(ctx, obj, owner, ref)
	return gone, nil
}

// warnOfForeignOwner explains a deletion that surprises: an owner in another namespace is no owner.
func (c *collector) warnOfForeignOwner(ctx context.Context, obj client.Object, owner item, ref metav1.OwnerReference) {
	for _, namesake := range c.env.Client.List(owner.resource, client.Named(ref.Name)) {
		if namesake.GetUID() == ref.UID {
			c.env.Record(ctx, obj, loop.Event{Warning: true, Reason: reasonInvalidNamespace, Message: fmt.Sprintf(
				"Owner %s %q counts as gone, because it is not in this namespace", ref.Kind, ref.Name)})
		}
	}
}
