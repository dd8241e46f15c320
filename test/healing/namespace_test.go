package healing_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	namespaces "github.com/proa-run/proa/internal/controller/namespace"
)

// outage is a client that cannot delete Secrets while down is set.
type outage struct {
	client.Interface
	down *atomic.Bool
}

func (c outage) Delete(ctx context.Context, r client.Resource, key client.Key, options metav1.DeleteOptions) error {
	if r == secretsResource && c.down.Load() {
		return apierrors.NewServiceUnavailable("its server does not answer")
	}
	return c.Interface.Delete(ctx, r, key, options)
}

func TestTrap24ADeadResourceHoldsOnlyItsOwnNamespacesAndSaysWhy(t *testing.T) {
	w := start(t, 0, "namespace")
	var down atomic.Bool
	down.Store(true)
	w.run("namespace", namespaces.Start, func(c client.Interface) client.Interface { return outage{c, &down} })
	held := create(w, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "held"}})
	free := create(w, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "free"}})
	create(w, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: held.Name, Name: "stuck"}})
	other := create(w, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: held.Name, Name: "other"}})
	remove(w, held)
	remove(w, free)

	w.await("all else goes, and the namespace says why it stays", func() bool {
		return latest(w, free) == nil && latest(w, other) == nil && slices.ContainsFunc(latest(w, held).Status.Conditions, func(c corev1.NamespaceCondition) bool {
			return c.Type == corev1.NamespaceDeletionContentFailure && c.Status == corev1.ConditionTrue &&
				strings.Contains(c.Message, "secrets: its server does not answer")
		})
	})
	down.Store(false)
	w.await("it goes once the resource is back", func() bool { w.clock.Advance(nudge); return latest(w, held) == nil })
}
