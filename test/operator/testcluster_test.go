package operator

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/testcluster"
)

func TestASiteLivesAndDiesOnTestcluster(t *testing.T) {
	isolate.Require(t)
	c := must(testcluster.New(t.Context(), testcluster.CRDs("config/crd"), testcluster.Webhooks("config/webhook"), testcluster.ConvertByWebhook("sites.example.com")))
	t.Cleanup(func() { must(0, c.Stop()) })
	hooks := c.WebhookServer()
	u := operate(t, c.Config(), webhook.Options{Host: hooks.Host, Port: hooks.Port, CertDir: hooks.CertDir})

	old, site, d := &OldSite{ObjectMeta: shop, Count: 2}, &Site{}, &appsv1.Deployment{}
	if must(0, u.Create(t.Context(), old)); old.Image != "web:1" {
		t.Errorf("the webhook of v2 has left the image of v1 at %q", old.Image)
	}
	u.sees("two pods are ready", old, func() bool { return old.Status.Ready == 2 })
	must(0, u.Patch(t.Context(), old, client.RawPatch(types.MergePatchType, []byte(`{"count":3}`))))
	u.sees("three are", site, func() bool { return site.Spec.Replicas == 3 && site.Status.Ready == 3 })

	u.sees("the Site owns a Deployment", d, func() bool { return d.OwnerReferences[0].UID == site.UID })
	first := d.UID
	must(0, u.Delete(t.Context(), d))
	u.sees("the Deployment comes back", d, func() bool { return d.UID != first })

	must(0, u.Delete(t.Context(), old))
	u.misses("the Site goes", site)
	u.sees("its finalizer has run", &corev1.ConfigMap{}, func() bool { return true })
	u.misses("its Deployment is collected", d)
}
