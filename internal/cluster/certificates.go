package cluster

import (
	"context"
	"crypto/tls"
	"slices"
	"sync"
	"time"

	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/internal/servers"
)

// addressCheck is how often the host's addresses are read for the `kubernetes` Service.
const addressCheck = time.Minute

// renewing holds a certificate, and issues the next when half its life has passed or its hosts have changed.
type renewing struct {
	hosts func() []string
	issue func(hosts ...string) (tls.Certificate, error)

	mu             sync.Mutex
	current        *tls.Certificate
	names          []string
	checked, stale time.Time
}

func (r *renewing) get() (*tls.Certificate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Without its monotonic reading, the time also passes while a laptop sleeps.
	now := time.Now().Round(0)
	if now.Sub(r.checked).Abs() < time.Second && now.Before(r.stale) {
		return r.current, nil
	}
	if names := r.hosts(); !now.Before(r.stale) || !slices.Equal(names, r.names) {
		next, err := r.issue(names...)
		if err != nil {
			return nil, err
		}
		r.current, r.names, r.stale = &next, names, now.Add(next.Leaf.NotAfter.Sub(now)/2)
	}
	r.checked = now
	return r.current, nil
}

func clientCertificate(authority *pki.Authority, user string, groups ...string) *renewing {
	return &renewing{hosts: func() []string { return nil }, issue: func(...string) (tls.Certificate, error) {
		pair, err := authority.IssueClient(user, groups...)
		if err != nil {
			return tls.Certificate{}, err
		}
		return tls.X509KeyPair(pair.Certificate, pair.Key)
	}}
}

// keepCurrent renews the kubeconfig, and makes the `kubernetes` Service follow the host's address.
func (c *Cluster) keepCurrent(ctx context.Context, env *loop.Env) error {
	env.Go(func() {
		half := c.keys.CA.Life / 2
		ticker := time.NewTicker(min(addressCheck, half/4))
		defer ticker.Stop()
		for issued, address := time.Now().Round(0), c.front.advertised(); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if now := c.front.advertised(); now != address {
				c.server.Describe(func(r *servers.Record) {
					if r.API = now; r.Endpoint == address {
						r.Endpoint = now
					}
				})
				address = now
			}
			if time.Since(issued) < half {
				continue
			}
			if err := c.writeKubeconfig(); err != nil {
				env.Log.Error("the kubeconfig was not renewed", "error", err)
			} else {
				issued = time.Now().Round(0)
			}
		}
	})
	return nil
}
