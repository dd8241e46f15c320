package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const deploymentFormat = `{"metadata":{"name":"app-%d"},"spec":{"replicas":%d,"selector":{"matchLabels":{"app":"app-%[1]d"}},
"template":{"metadata":{"labels":{"app":"app-%[1]d"}},"spec":{"containers":[{"name":"web","image":"web:1",
"resources":{"requests":{"cpu":"100m","memory":"64Mi"}}}]}}}}`

// deploymentsLoad times the whole control plane: from the first Deployment to the last pod's binding.
var deploymentsLoad = load{name: "deployments", run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	const replicas = 30
	deployments, nodes := o.scaled(100), o.scaled(200)
	ctx, stop := context.WithTimeout(ctx, 10*time.Minute)
	defer stop()
	if err := c.addWorkers(ctx, nodes); err != nil {
		return nil, err
	}
	var took time.Duration
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.renewLeases(ctx, nodes) })
	began := time.Now()
	group.Go(func() error {
		_, err := inParallel(ctx, deployments, func(ctx context.Context, i int) error {
			return c.do(ctx, http.MethodPost, "/apis/apps/v1/namespaces/default/deployments", fmt.Appendf(nil, deploymentFormat, i, replicas))
		})
		return err
	})
	group.Go(func() error {
		err := c.awaitBound(ctx, deployments*replicas)
		took = time.Since(began)
		return cmp.Or(err, errFinished)
	})
	if err := group.Wait(); !errors.Is(err, errFinished) {
		return nil, err
	}
	return []figure{milliseconds(fmt.Sprintf("%d Deployments of %d replicas, until all are bound on %d nodes", deployments, replicas, nodes), took, 5)}, nil
}}

// errFinished stops the heartbeats.
var errFinished = errors.New("the load has finished")

const (
	workerFormat = `{"metadata":{"name":"worker-%d","labels":{"kubernetes.io/hostname":"worker-%[1]d"}},
"status":{"capacity":{"cpu":"32","memory":"128Gi","pods":"110"},"conditions":[{"type":"Ready","status":"True"}]}}`
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// addWorkers registers ready nodes that have no agent, and returns once none is tainted.
func (c *client) addWorkers(ctx context.Context, n int) error {
	_, err := inParallel(ctx, n, func(ctx context.Context, i int) error {
		return errors.Join(
			c.do(ctx, http.MethodPost, "/api/v1/nodes", fmt.Appendf(nil, workerFormat, i)),
			c.do(ctx, http.MethodPost, leasesPath, fmt.Appendf(nil, `{"metadata":{"name":"worker-%d"}}`, i)))
	})
	for err == nil {
		var nodes bytes.Buffer
		if err = c.send(ctx, http.MethodGet, "/api/v1/nodes", nil, &nodes); !bytes.Contains(nodes.Bytes(), []byte(`"taints"`)) {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

// renewLeases sends each worker's heartbeat every 10 s, evenly spread, until ctx ends.
func (c *client) renewLeases(ctx context.Context, n int) error {
	beat := time.Tick(10 * time.Second / time.Duration(n))
	for i := 0; ; i++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case now := <-beat:
			renewal := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
			if err := c.do(ctx, http.MethodPatch, fmt.Sprintf("%s/worker-%d", leasesPath, i%n), renewal); err != nil {
				return err
			}
		}
	}
}
