package proxy

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/nodestate"
)

// balancingAnnotation lists, on a Node, the LoadBalancers whose ports it holds.
const balancingAnnotation = "proa.run/load-balancers"

// StartBalancer is the server's part that gives each LoadBalancer the addresses of the ready nodes that serve it.
func StartBalancer(ctx context.Context, env *loop.Env) error {
	services, nodes := client.For[*corev1.Service](env.Client), client.For[*corev1.Node](env.Client)
	work := loop.New(ctx, env, func(ctx context.Context, key client.Key) error {
		service, exists := services.Get(key)
		if !exists || !Balanced(service) {
			return nil
		}
		var addresses []corev1.LoadBalancerIngress
		for _, node := range nodes.List(client.Query{}) {
			if address, ok := balancerAddress(node); ok && slices.Contains(balancedBy(node), key) {
				addresses = append(addresses, corev1.LoadBalancerIngress{IP: address, IPMode: new(corev1.LoadBalancerIPModeVIP)})
			}
		}
		if equality.Semantic.DeepEqual(addresses, service.Status.LoadBalancer.Ingress) {
			return nil
		}
		service = service.DeepCopy()
		service.Status.LoadBalancer.Ingress = addresses
		_, err := services.UpdateStatus(ctx, service)
		return err
	})
	work.Start(ctx, 1)
	return errors.Join(
		services.WatchEach(ctx, client.Query{}, func(s *corev1.Service) {
			if Balanced(s) {
				work.Add(client.KeyOf(s))
			}
		}),
		nodes.WatchEach(ctx, client.Query{}, func(node *corev1.Node) {
			for _, key := range balancedBy(node) {
				work.Add(key)
			}
		}))
}

func balancedBy(node *corev1.Node) (keys []client.Key) {
	for text := range strings.SplitSeq(node.Annotations[balancingAnnotation], ",") {
		if namespace, name, ok := strings.Cut(text, "/"); ok {
			keys = append(keys, client.Key{Namespace: namespace, Name: name})
		}
	}
	return keys
}

func balancerAddress(node *corev1.Node) (string, bool) {
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	address := nodestate.InternalIP(node)
	return address, address != "" && nodestate.Ready(node) && !excluded
}
