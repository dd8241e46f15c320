package healing_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/garbage"
)

var secretsResource = corev1.SchemeGroupVersion.WithResource("secrets")

// ownedBy returns metadata with a blocking reference to each owner, which came from the server.
func ownedBy(name string, owners ...client.Object) metav1.ObjectMeta {
	meta := named(name)
	for _, owner := range owners {
		ref := metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())
		ref.Controller = nil
		meta.OwnerReferences = append(meta.OwnerReferences, *ref)
	}
	return meta
}

// graph is the model: which objects must exist, and who owns each.
type graph map[types.UID][]types.UID

func (g graph) delete(uid types.UID, orphan bool) {
	delete(g, uid)
	for dependent, owners := range g {
		if i := slices.Index(owners, uid); i >= 0 {
			if g[dependent] = slices.Delete(owners, i, i+1); len(owners) == 1 && !orphan {
				g.delete(dependent, false)
			}
		}
	}
}

func TestCollectionDeletesExactlyWhatHasNoLivingOwnerAcrossRestarts(t *testing.T) {
	policies := []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan}
	eachSeed(t, 4, func(t *testing.T, random *rand.Rand) {
		w := start(t, 0, "garbage-collector")
		secrets, model := client.For[*corev1.Secret](w.local), graph{}
		var alive []client.Object
		stop := w.run("garbage-collector", garbage.Start, nil)
		for round := range 12 {
			for i := range 8 {
				owners := slices.Clone(alive)
				random.Shuffle(len(owners), func(a, b int) { owners[a], owners[b] = owners[b], owners[a] })
				owners = owners[:min(len(owners), []int{0, 1, 1, 1, 2, 3}[random.IntN(6)])]
				secret := create(w, &corev1.Secret{ObjectMeta: ownedBy(fmt.Sprintf("s%d-%d", round, i), owners...)})
				alive, model[secret.UID] = append(alive, secret), nil
				for _, owner := range owners {
					model[secret.UID] = append(model[secret.UID], owner.GetUID())
				}
			}
			// Earlier objects own more. The collector is down for the deletion, or killed just after it.
			victim, policy := alive[random.IntN(len(alive)/3)], policies[random.IntN(3)]
			if random.IntN(2) == 0 {
				stop()
			}
			w.must(secrets.Delete(t.Context(), victim.(*corev1.Secret), metav1.DeleteOptions{PropagationPolicy: &policy}))
			model.delete(victim.GetUID(), policy == metav1.DeletePropagationOrphan)
			alive = slices.DeleteFunc(alive, func(obj client.Object) bool { _, ok := model[obj.GetUID()]; return !ok })
			for range 1 + random.IntN(3) {
				stop()
				stop = w.run("garbage-collector", garbage.Start, nil)
			}
			w.await("the objects and their owners are the model's", func() bool {
				stored := graph{}
				for _, secret := range all[*corev1.Secret](w) {
					stored[secret.UID] = nil
					for _, ref := range secret.OwnerReferences {
						stored[secret.UID] = append(stored[secret.UID], ref.UID)
					}
				}
				return maps.EqualFunc(stored, model, slices.Equal)
			})
		}
	})
}

// lagging is a client whose cache has yet to hear of any Secret. It counts the reads of "living".
type lagging struct {
	client.Interface
	fetches *atomic.Int64
}

func (c lagging) Get(r client.Resource, key client.Key) (client.Object, bool) {
	if r == secretsResource {
		return nil, false
	}
	return c.Interface.Get(r, key)
}

func (c lagging) Fetch(ctx context.Context, r client.Resource, key client.Key) (client.Object, error) {
	if key.Name == "living" {
		c.fetches.Add(1)
	}
	return c.Interface.Fetch(ctx, r, key)
}

func TestTrap20AnOwnerIsGoneOnlyIfAConsistentReadSaysSo(t *testing.T) {
	w := start(t, 0, "garbage-collector")
	living, dead := create(w, &corev1.Secret{ObjectMeta: named("living")}), create(w, &corev1.Secret{ObjectMeta: named("dead")})
	kept, lost := create(w, &corev1.ConfigMap{ObjectMeta: ownedBy("kept", living)}), create(w, &corev1.ConfigMap{ObjectMeta: ownedBy("lost", dead)})
	remove(w, dead)
	var fetches atomic.Int64
	w.run("garbage-collector", garbage.Start, func(c client.Interface) client.Interface { return lagging{c, &fetches} })
	w.await("the dead owner's dependent goes", func() bool { return latest(w, lost) == nil && fetches.Load() > 0 })
	// An object is judged by one worker at a time, so a second read shows that the first verdict is carried out.
	edit(w, kept, "", func(c *corev1.ConfigMap) { c.Data = map[string]string{"touched": "yes"} })
	w.await("the other is judged again", func() bool { return fetches.Load() > 1 || latest(w, kept) == nil })
	if latest(w, kept) == nil {
		t.Error("the dependent of a living owner was deleted")
	}
}

// defining is a client for which PodTemplates stand in for CustomResourceDefinitions: Secrets are
// a resource only while a PodTemplate named "secrets" exists.
type defining struct{ client.Interface }

var (
	templatesResource   = corev1.SchemeGroupVersion.WithResource("podtemplates")
	definitionsResource = client.Resource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

func (c defining) Resources() []client.ResourceInfo {
	_, defined := c.Get(templatesResource, client.Key{Namespace: namespace, Name: "secrets"})
	resources := slices.DeleteFunc(c.Interface.Resources(), func(r client.ResourceInfo) bool {
		return r.Resource == definitionsResource || r.Resource == secretsResource && !defined
	})
	return append(resources, client.ResourceInfo{Resource: definitionsResource, Kind: "CustomResourceDefinition"})
}

func (c defining) Watch(ctx context.Context, r client.Resource, q client.Query, changed func(old, cur client.Object)) error {
	if r == definitionsResource {
		r = templatesResource
	}
	return c.Interface.Watch(ctx, r, q, changed)
}

func TestAResourceThatComesLaterIsCollected(t *testing.T) {
	w := start(t, 0, "garbage-collector")
	w.run("garbage-collector", garbage.Start, func(c client.Interface) client.Interface { return defining{c} })
	owner := create(w, &corev1.ConfigMap{ObjectMeta: named("owner")})
	secret := create(w, &corev1.Secret{ObjectMeta: ownedBy("secret", owner)})
	leaf := create(w, &corev1.ConfigMap{ObjectMeta: ownedBy("leaf", secret)})
	remove(w, owner)
	w.await("the leaf says that its owner's kind is unknown", func() bool {
		return count(w, func(e *corev1.Event) bool {
			return e.InvolvedObject.UID == leaf.UID && e.Reason == "FailedGarbageCollection"
		}) == 1
	})
	create(w, &corev1.PodTemplate{ObjectMeta: named("secrets"), Template: corev1.PodTemplateSpec{Spec: newPod("any").Spec}})
	w.await("the Secret and its dependent go", func() bool { return latest(w, secret) == nil && latest(w, leaf) == nil })
}
