//go:build linux

package podnet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/nodestate"
)

// Overlay joins a node's pods to those of the others, and restores the node's rules if they are flushed.
type Overlay struct {
	Config
	// Node is this node's name, and Machine that of its host if it is a guest.
	Node, Machine string
	// Network is the cluster's number in VXLAN, of 24 bits.
	Network uint32
}

// peer is another node of the overlay.
type peer struct {
	name, machine string
	address       netip.Addr
	pods          netip.Prefix
}

func (o Overlay) peerOf(node *corev1.Node) (p peer, ok bool) {
	if node == nil {
		return p, false
	}
	p = peer{name: node.Name, machine: node.Annotations[MachineAnnotation]}
	p.pods, _ = netip.ParsePrefix(node.Spec.PodCIDR)
	p.address, _ = netip.ParseAddr(nodestate.InternalIP(node))
	return p, p.machine != "" && p.address.Is4() && o.Pods.Contains(p.pods.Addr()) && p.pods.Bits() == o.NodeRange().Bits() && p.pods != o.NodeRange()
}

// hops returns the address to which the packets for each range of pods go. Only its own machine can
// reach a guest, so between machines the packets pass through the hosts.
func hops(self peer, peers map[string]peer) map[netip.Prefix]netip.Addr {
	next := map[netip.Prefix]netip.Addr{}
	for _, p := range peers {
		via := p.name
		if p.machine != self.machine && self.name != self.machine {
			via = self.machine
		} else if p.machine != self.machine {
			via = p.machine
		}
		if hop, known := peers[via]; known {
			next[p.pods] = hop.address
		}
	}
	return next
}

// Start is a [loop.Start]. [Setup] comes first.
func (o Overlay) Start(ctx context.Context, env *loop.Env) error {
	nodes, self := client.For[*corev1.Node](env.Client), peer{name: o.Node, machine: cmp.Or(o.Machine, o.Node)}
	var written map[string]peer
	var work *loop.Loop[struct{}]
	sync := func(ctx context.Context, _ struct{}) (err error) {
		work.AddAt(struct{}{}, env.Clock.Now().Add(nft.CheckInterval))
		if !rulesAreIntact(o.ID) {
			env.Log.Warn("the node's rules were flushed; writing them again")
			err = Setup(o.Config)
		}
		if o.Foreign {
			return err
		}
		peers := map[string]peer{}
		for _, node := range nodes.List(client.Query{}) {
			if p, ok := o.peerOf(node); ok && node.Name != o.Node {
				peers[p.name] = p
			}
		}
		if ctx.Err() != nil { // the list may have been of a watch that had ended
			return nil
		}
		if written == nil || !maps.Equal(peers, written) || len(peers) > 0 && !nft.Intact(overlayTable(o.ID), "input", "postrouting") {
			if written, err = peers, errors.Join(err, o.write(peers, hops(self, peers))); err != nil {
				written = nil
			}
		}
		if own, ok := nodes.Get(client.Key{Name: o.Node}); ok && err == nil && own.Annotations[MachineAnnotation] != self.machine {
			_, err = nodes.Edit(ctx, own, "", func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, MachineAnnotation, self.machine) })
		}
		return err
	}
	work = loop.New(ctx, env, sync)
	err := nodes.Watch(ctx, client.Query{}, func(old, cur *corev1.Node) {
		before, _ := o.peerOf(old)
		if after, _ := o.peerOf(cur); before != after {
			work.Add(struct{}{})
		}
	})
	if err == nil {
		err = sync(ctx, struct{}{})
	}
	work.Start(ctx, 1)
	return err
}

// IsGuest reports whether a node runs on the machine of another.
func IsGuest(node *corev1.Node) bool {
	return cmp.Or(node.Annotations[MachineAnnotation], node.Name) != node.Name
}
