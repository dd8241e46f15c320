// Package deployment rolls a Deployment from one pod template to the next, by sizing one
// ReplicaSet for each. It never looks at a pod: the sets' statuses say all that it needs.
package deployment

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/ownership"
	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

var kind = appsv1.SchemeGroupVersion.WithKind("Deployment")

type controller struct {
	env         *loop.Env
	queue       *loop.Loop[client.Key]
	deployments client.Typed[*appsv1.Deployment]
	sets        client.Typed[*appsv1.ReplicaSet]
	family      *ownership.Family[*appsv1.Deployment, *appsv1.ReplicaSet]
}

// Start starts the controller.
func Start(ctx context.Context, env *loop.Env) error {
	c := &controller{
		env:         env,
		deployments: client.For[*appsv1.Deployment](env.Client),
		sets:        client.For[*appsv1.ReplicaSet](env.Client),
		family: ownership.New[*appsv1.Deployment, *appsv1.ReplicaSet](env, kind,
			func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector }),
	}
	c.queue = loop.New(ctx, env, c.sync)
	if err := c.family.Watch(ctx, c.queue.Add); err != nil {
		return err
	}
	c.queue.Start(ctx, podcontrol.Workers)
	return nil
}

func (c *controller) sync(ctx context.Context, key client.Key) error {
	d, ok := c.family.Owner(key)
	if !ok {
		return nil
	}
	sets, err := c.family.Claim(ctx, d)
	if err != nil {
		return err
	}
	now := c.env.Clock.Now()
	step := plan(d, sets, now)
	if step.refusal != nil {
		return c.refuse(ctx, d, step, step.refusal)
	}
	if step.create != nil {
		if _, err := c.sets.Create(ctx, step.create.DeepCopy()); err != nil {
			return c.refuse(ctx, d, step, err)
		}
		c.recordScaling(ctx, d, step.create, 0)
	}
	if err := c.edit(ctx, d, step); err != nil {
		return err
	}
	c.queue.AddAt(key, deadline(d, step.status))
	return c.report(ctx, d, step.revision, step.status)
}

func (c *controller) edit(ctx context.Context, d *appsv1.Deployment, step step) error {
	for _, change := range step.update {
		if _, err := c.sets.Update(ctx, change.to.DeepCopy()); err != nil {
			return refusal.Explain(ctx, c.env, d, refusal.FailedUpdate, "update a ReplicaSet", err)
		}
		c.recordScaling(ctx, d, change.to, size(change.from))
	}
	for _, rs := range step.remove {
		if err := c.sets.Delete(ctx, rs, metav1.DeleteOptions{}); err != nil {
			return refusal.Explain(ctx, c.env, d, refusal.FailedDelete, "delete a ReplicaSet", err)
		}
	}
	return nil
}

// refuse reports that the new set was not created.
func (c *controller) refuse(ctx context.Context, d *appsv1.Deployment, step step, cause error) error {
	if apierrors.IsAlreadyExists(cause) {
		// The name belongs to another template or another owner. The write brings us back.
		status := *d.Status.DeepCopy()
		status.CollisionCount = ptr.To(ptr.Deref(status.CollisionCount, 0) + 1)
		return c.report(ctx, d, "", status)
	}
	status := refused(d, step.status, cause, c.env.Clock.Now())
	return errors.Join(refusal.Explain(ctx, c.env, d, reasonCreateError, "create the new ReplicaSet", cause), c.report(ctx, d, "", status))
}

func (c *controller) recordScaling(ctx context.Context, d *appsv1.Deployment, rs *appsv1.ReplicaSet, from int32) {
	if to := size(rs); to != from {
		c.env.Record(ctx, d, loop.Event{Reason: "ScalingReplicaSet", Message: fmt.Sprintf("Scaled ReplicaSet %s from %d to %d", rs.Name, from, to)})
	}
}

// report writes the revision along with the status, where it does not raise the generation.
func (c *controller) report(ctx context.Context, d *appsv1.Deployment, revision string, status appsv1.DeploymentStatus) error {
	renumbered := revision != "" && revision != d.Annotations[revisionAnnotation]
	if !renumbered && equality.Semantic.DeepEqual(status, d.Status) {
		return nil
	}
	d = d.DeepCopy()
	d.Status = status
	if renumbered {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, revisionAnnotation, revision)
	}
	_, err := c.deployments.UpdateStatus(ctx, d)
	return err
}
