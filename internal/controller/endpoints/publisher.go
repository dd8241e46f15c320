package endpoints

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// publisher reads and writes the EndpointSlices of one manager.
type publisher struct {
	slices  client.Typed[*discoveryv1.EndpointSlice]
	manager string
}

func newPublisher(env *loop.Env, manager string) publisher {
	return publisher{client.For[*discoveryv1.EndpointSlice](env.Client), manager}
}

// watch queues the Service of every slice that changes, so that what others break is repaired.
func (p publisher) watch(ctx context.Context, queue *loop.Loop[client.Key]) error {
	own := labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelManagedBy: p.manager})
	return p.slices.WatchEach(ctx, client.Query{Labels: own}, func(slice *discoveryv1.EndpointSlice) {
		queue.Add(client.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
	})
}

// meta returns the metadata of a new slice of owner, which is a core object named as the Service is.
func (p publisher) meta(owner metav1.Object, kind string, inherited labels.Set) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       owner.GetNamespace(),
		GenerateName:    owner.GetName() + "-",
		Labels:          labels.Merge(inherited, sliceLabels(owner.GetName(), p.manager)),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind(kind))},
	}
}

func (p publisher) existing(service client.Key) []*discoveryv1.EndpointSlice {
	own := labels.SelectorFromValidatedSet(sliceLabels(service.Name, p.manager))
	return p.slices.List(client.Query{Namespace: service.Namespace, Labels: own})
}

// write deletes last, so that an endpoint that moves is never missing.
func (p publisher) write(ctx context.Context, c changes) error {
	var errs []error
	for _, slice := range c.create {
		_, err := p.slices.Create(ctx, slice)
		errs = append(errs, err)
	}
	for _, slice := range c.update {
		_, err := p.slices.Update(ctx, slice)
		errs = append(errs, err)
	}
	for _, slice := range c.delete {
		errs = append(errs, p.slices.Delete(ctx, slice, metav1.DeleteOptions{}))
	}
	return errors.Join(errs...)
}
