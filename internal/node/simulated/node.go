package simulated

import (
	"context"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/presence"
)

// Label is "true" on every simulated node.
const Label = "proa.run/simulated"

// facts leaves capacity out: it is set once, so that a test can change it.
func (s *simulation) facts(name string) presence.Facts {
	return presence.Facts{
		Name: name, IP: s.addresses[name], Labels: labels.Merge(s.config.Labels, labels.Set{Label: "true"}), Taints: s.config.Taints,
		Info: corev1.NodeSystemInfo{
			KubeletVersion: s.config.Version, OSImage: "simulated",
			ContainerRuntimeVersion: runtimeName + "://" + s.config.Version,
		},
	}
}

func (s *simulation) registerAll(ctx context.Context) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("32"),
		corev1.ResourceMemory:           resource.MustParse("128Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, name := range s.names {
		group.Go(func() error {
			facts := s.facts(name)
			facts.Capacity = capacity
			_, err := s.report.Register(ctx, facts)
			return err
		})
	}
	return group.Wait()
}

// liveNode returns a node of the fleet that is neither stopped nor deleted.
func (s *simulation) liveNode(name string) (*corev1.Node, bool) {
	if !s.addresses[name].IsValid() {
		return nil, false
	}
	node, _ := s.nodes.Get(client.Key{Name: name})
	return node, isLive(node)
}

func isLive(node *corev1.Node) bool { return node != nil && node.Annotations[Stopped] != "true" }

func (s *simulation) nodeChanged(old, cur *corev1.Node) {
	if !isLive(cur) || !s.addresses[cur.Name].IsValid() {
		return
	}
	s.nodeLoop.Add(cur.Name)
	if !isLive(old) {
		for _, pod := range s.pods.List(client.OnNode(cur.Name)) {
			s.podLoop.Add(client.KeyOf(pod))
		}
	}
}

// syncNode renews the Lease before it mends the status, or the node would be marked dead again.
func (s *simulation) syncNode(ctx context.Context, name string) error {
	node, live := s.liveNode(name)
	if !live {
		return nil
	}
	next, err := s.report.Heartbeat(ctx, node)
	s.nodeLoop.AddAt(name, next)
	if err != nil {
		return err
	}
	return s.report.Describe(ctx, node, s.facts(name))
}
