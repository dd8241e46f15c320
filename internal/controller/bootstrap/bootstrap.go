// Package bootstrap keeps the objects that every cluster has: its first namespaces, the system's
// priority classes, and the `kubernetes` Service with the server as its endpoint.
package bootstrap

import (
	"context"
	"net/netip"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// Keeper makes the objects, and makes them again if someone deletes them.
type Keeper struct {
	serviceCIDR netip.Prefix
	trust       *corev1.ConfigMap
	work        *loop.Loop[slot]
	client      client.Interface

	mu     sync.Mutex
	server netip.AddrPort
}

// slot is the place of one object.
type slot struct {
	resource client.Resource
	key      client.Key
}

// New returns a keeper for a server at an address. trust is kept too.
func New(serviceCIDR netip.Prefix, server netip.AddrPort, trust *corev1.ConfigMap) *Keeper {
	return &Keeper{serviceCIDR: serviceCIDR, trust: trust, server: server}
}

// Start returns once the objects exist.
func (k *Keeper) Start(ctx context.Context, env *loop.Env) error {
	k.client, k.work = env.Client, loop.New(ctx, env, k.keep)
	// Those in a namespace must wait for it.
	for _, namespaced := range []bool{false, true} {
		var group errgroup.Group
		for s := range k.wanted() {
			if namespaced == (s.key.Namespace != "") {
				group.Go(func() error { return k.keep(ctx, s) })
			}
		}
		if err := group.Wait(); err != nil {
			// A full store or a strict quota must not keep the server, which can mend them, from starting.
			env.Log.Warn("will retry", "error", err)
		}
	}
	for s := range k.wanted() {
		query := client.Named(s.key.Name)
		query.Namespace = s.key.Namespace
		if err := env.Client.Watch(ctx, s.resource, query, func(_, _ client.Object) { k.work.Add(s) }); err != nil {
			return err
		}
		k.work.Add(s)
	}
	k.work.Start(ctx, 1)
	return nil
}

// Advertise changes the address that the `kubernetes` Service leads to.
func (k *Keeper) Advertise(server netip.AddrPort) {
	k.mu.Lock()
	k.server = server
	k.mu.Unlock()
	for s := range k.wanted() {
		k.work.Add(s)
	}
}

func (k *Keeper) wanted() map[slot]client.Object {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := objects(k.serviceCIDR, k.server)
	all[slot{corev1.SchemeGroupVersion.WithResource("configmaps"), client.KeyOf(k.trust)}] = k.trust
	return all
}

func (k *Keeper) keep(ctx context.Context, s slot) error {
	want := k.wanted()[s]
	have, exists := k.client.Get(s.resource, s.key)
	var err error
	if !exists {
		_, err = k.client.Create(ctx, s.resource, want)
	} else if mended, subresource := mend(have, want); mended != nil {
		_, err = k.client.Update(ctx, s.resource, subresource, mended)
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
