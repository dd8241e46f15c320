// Package scale reads and sets the size of a workload of any kind, through its scale subresource.
package scale

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/client"
)

// Target is a workload's scale, as it was read.
type Target struct {
	*autoscalingv1.Scale
	resource client.Resource
}

// Fetch reads the scale of a workload that lives in a namespace.
func Fetch(ctx context.Context, c client.Interface, kind schema.GroupKind, key client.Key) (Target, error) {
	for _, r := range c.Resources() {
		if r.Namespaced && r.Kind == kind.Kind && r.Resource.Group == kind.Group {
			current, err := c.FetchScale(ctx, r.Resource, key)
			if err != nil {
				return Target{}, fmt.Errorf("read the scale of %s %q: %w", kind, key.Name, err)
			}
			return Target{current, r.Resource}, nil
		}
	}
	return Target{}, fmt.Errorf("the cluster serves no kind %s in namespaces", kind)
}

// Resize sets the number of replicas. It conflicts if the workload changed since it was read.
func (t Target) Resize(ctx context.Context, c client.Interface, replicas int32) error {
	resized := t.DeepCopy()
	resized.Spec.Replicas = replicas
	_, err := c.Update(ctx, t.resource, "scale", resized)
	return err
}
