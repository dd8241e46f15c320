// Package statefulset runs the pods of a StatefulSet: one for each ordinal, with a name and claims
// that outlast it. The name is the lock: no pod is created until its predecessor is gone.
package statefulset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/ownership"
	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/controller/revision"
	"github.com/proa-run/proa/internal/loop"
)

var kind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")

const revisionHashLabel = "controller.kubernetes.io/hash"

type controller struct {
	env     *loop.Env
	queue   *loop.Loop[client.Key]
	sets    client.Typed[*appsv1.StatefulSet]
	pods    client.Typed[*corev1.Pod]
	claims  client.Typed[*corev1.PersistentVolumeClaim]
	family  *ownership.Family[*appsv1.StatefulSet, *corev1.Pod]
	history *revision.History[*appsv1.StatefulSet]
	pacer   podcontrol.Pacer
}

// Start starts the controller.
func Start(ctx context.Context, env *loop.Env) error {
	selector := func(set *appsv1.StatefulSet) *metav1.LabelSelector { return set.Spec.Selector }
	c := &controller{
		env:     env,
		sets:    client.For[*appsv1.StatefulSet](env.Client),
		pods:    client.For[*corev1.Pod](env.Client),
		claims:  client.For[*corev1.PersistentVolumeClaim](env.Client),
		family:  ownership.New[*appsv1.StatefulSet, *corev1.Pod](env, kind, selector),
		history: revision.NewHistory(env, kind, revisionHashLabel, selector),
		pacer:   podcontrol.NewPacer(),
	}
	c.family.Eligible = func(set *appsv1.StatefulSet, pod *corev1.Pod) bool { return ordinalIn(pod.Name, set.Name) >= 0 }
	c.queue = loop.New(ctx, env, c.sync)
	if err := errors.Join(c.family.Watch(ctx, c.queue.Add), c.history.Watch(ctx, c.queue.Add), c.claims.Watch(ctx, client.Query{}, c.claimChanged)); err != nil {
		return err
	}
	c.queue.Start(ctx, podcontrol.Workers)
	return nil
}

// claimChanged wakes a set that may have waited for a claim to go, or to be spared.
func (c *controller) claimChanged(old, cur *corev1.PersistentVolumeClaim) {
	if old == nil || cur != nil && len(cur.OwnerReferences) >= len(old.OwnerReferences) {
		return
	}
	for _, name := range possibleSets(old.Name) {
		key := client.Key{Namespace: old.Namespace, Name: name}
		if _, ok := c.sets.Get(key); ok {
			c.queue.Add(key)
		}
	}
}

func (c *controller) sync(ctx context.Context, key client.Key) error {
	set, ok := c.family.Owner(key)
	if !ok {
		return nil
	}
	pods, err := c.family.Claim(ctx, set)
	if err != nil {
		return err
	}
	now := c.env.Clock.Now()
	if set.DeletionTimestamp != nil {
		return c.report(ctx, set, status(set, pods, set.Status.CurrentRevision, set.Status.UpdateRevision, now))
	}
	log, err := c.history.Record(ctx, set, &set.Spec.Template, ptr.Deref(set.Status.CollisionCount, 0))
	if err != nil {
		return err
	}
	seen := observed{set: set, pods: pods, now: now, claim: func(name string) *corev1.PersistentVolumeClaim { return c.claim(set, name) }}
	if seen.current, seen.update, err = versions(set, log); err != nil {
		return err
	}
	err = c.carryOut(ctx, set, plan(seen))
	pods = c.family.Children(set)
	c.queue.AddAt(key, podstate.NextAvailable(pods, set.Spec.MinReadySeconds, now))
	next := status(set, pods, seen.current.name, seen.update.name, now)
	next.CollisionCount = &log.Collisions
	return errors.Join(err, c.report(ctx, set, next), c.history.Trim(ctx, set, log, *set.Spec.RevisionHistoryLimit, func(r *appsv1.ControllerRevision) bool {
		return r.Name == next.CurrentRevision || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return revisionOf(pod) == r.Name })
	}))
}

// versions returns the revision that the last complete rollout reached, and the one to reach.
func versions(set *appsv1.StatefulSet, log revision.Log) (current, update version, err error) {
	update = version{log.Latest.Name, &set.Spec.Template}
	for _, r := range log.All {
		if r.Name == set.Status.CurrentRevision && r != log.Latest {
			template, err := revision.Template(r)
			return version{r.Name, template}, update, err
		}
	}
	return update, update, nil
}

func (c *controller) carryOut(ctx context.Context, set *appsv1.StatefulSet, step step) error {
	for _, why := range step.blocked {
		c.env.Record(ctx, set, loop.Event{Warning: true, Reason: refusal.FailedCreate, Message: why})
	}
	return errors.Join(c.retire(ctx, set, step), c.launch(ctx, set, step))
}

// retire edits and deletes. A claim must have its owner before its pod goes.
func (c *controller) retire(ctx context.Context, set *appsv1.StatefulSet, step step) error {
	for _, claim := range step.updateClaims {
		if _, err := c.claims.Update(ctx, claim); err != nil {
			return refusal.Explain(ctx, c.env, set, refusal.FailedUpdate, "set the owner of a claim", err)
		}
	}
	_, err := podcontrol.Each(step.relabel, func(pod *corev1.Pod) (*corev1.Pod, error) { return c.pods.Update(ctx, pod) })
	return errors.Join(refusal.Explain(ctx, c.env, set, refusal.FailedUpdate, "label a pod", err),
		podcontrol.Delete(ctx, c.env, set, append(step.remove, c.paced(ctx, set, step.ended)...)))
}

// launch creates claims until one is refused, and then the pods that have all of theirs.
func (c *controller) launch(ctx context.Context, set *appsv1.StatefulSet, step step) error {
	var claimErr error
	for _, claim := range step.createClaims {
		name := claim.Name
		if _, claimErr = c.claims.Create(ctx, claim); claimErr != nil {
			break
		}
		c.env.Record(ctx, set, loop.Event{Reason: "SuccessfulCreate", Message: "Created claim: " + name})
	}
	_, podErr := podcontrol.Create(ctx, c.env, set, slices.DeleteFunc(step.create, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
			return c.claim(set, claimName(template.Name, pod.Name)) == nil
		})
	}))
	return errors.Join(refusal.Explain(ctx, c.env, set, refusal.FailedCreate, "create a claim", claimErr), podErr)
}

func (c *controller) claim(set *appsv1.StatefulSet, name string) *corev1.PersistentVolumeClaim {
	claim, _ := c.claims.Get(client.Key{Namespace: set.Namespace, Name: name})
	return claim
}

// paced returns those of the pods that have ended whose turn it is to be replaced.
func (c *controller) paced(ctx context.Context, set *appsv1.StatefulSet, ended []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(ended, func(pod *corev1.Pod) bool {
		later := c.pacer.Admit(set, pod.Name, c.env.Clock.Now())
		c.queue.AddAt(client.KeyOf(set), later)
		if later.IsZero() {
			c.env.Record(ctx, set, loop.Event{Warning: pod.Status.Phase == corev1.PodFailed, Reason: "RecreatingTerminatedPod",
				Message: fmt.Sprintf("Replacing pod %s, which has ended: %s", pod.Name, podstate.Outcome(pod))})
		}
		return !later.IsZero()
	})
}

func (c *controller) report(ctx context.Context, set *appsv1.StatefulSet, status appsv1.StatefulSetStatus) error {
	if equality.Semantic.DeepEqual(status, set.Status) {
		return nil
	}
	set = set.DeepCopy()
	set.Status = status
	_, err := c.sets.UpdateStatus(ctx, set)
	return err
}
