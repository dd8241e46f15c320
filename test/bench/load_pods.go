package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
)

const podsPath = "/api/v1/namespaces/default/pods"

// The pod names a scheduler that does not exist, so that only the API is measured.
const podFormat = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web-%d","labels":{"app":"web"}},
"spec":{"schedulerName":"none","containers":[{"name":"web","image":"web:1","ports":[{"containerPort":8080}],
"env":[{"name":"MODE","value":"fast"}],"resources":{"requests":{"cpu":"100m","memory":"64Mi"}},
"readinessProbe":{"httpGet":{"path":"/ready","port":8080}}}]}}`

// podsLoad creates pods, and then patches, gets and lists them.
var podsLoad = load{name: "pods", run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	pods := o.scaled(3000)
	pod := func(i int) string { return fmt.Sprintf("%s/web-%d", podsPath, i%pods) }
	bodies, err := c.bodies(podFormat, pods)
	if err != nil {
		return nil, err
	}
	creates, err := c.measure(ctx, c.named("Create %d pods", pods), 4, pods, func(ctx context.Context, i int) error {
		return c.do(ctx, http.MethodPost, podsPath, bodies[i])
	})
	if err != nil {
		return nil, err
	}
	patches, err := c.measure(ctx, c.named("Merge-patch them"), 4, pods, func(ctx context.Context, i int) error {
		return c.do(ctx, http.MethodPatch, pod(i), []byte(`{"metadata":{"labels":{"patched":"yes"}}}`))
	})
	if err != nil {
		return nil, err
	}
	gets, err := c.measure(ctx, c.named("Get a pod"), 5, 5*pods, func(ctx context.Context, i int) error { return c.do(ctx, http.MethodGet, pod(i), nil) })
	if err != nil {
		return nil, err
	}
	list, unlisted := c.timeList(ctx, podsPath, pods, 15)
	bare, unserved := c.timeBareList(ctx, podsPath, 15)
	memory, unread := c.memory(c.named("Private memory after all that"), 0)
	stored, err := c.field(ctx, pod(0), "@this")
	most, unmeasured := ceiling(ctx, 2*pods, len(stored.Raw))
	withShare := func(of []figure) []figure {
		return append(of, figure{name: of[0].name + ": share of bare etcd", value: 100 * of[0].value / most, unit: share})
	}
	return slices.Concat(withShare(creates), withShare(patches), gets, []figure{milliseconds(c.named("List them all"), list, 10), milliseconds(c.named("The same bytes from a bare server"), bare, 0), memory}), cmp.Or(unlisted, unserved, unread, err, unmeasured)
}}
