package main

import (
	"context"
	"fmt"
	"net/http"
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
	creates, err := inParallel(ctx, pods, func(ctx context.Context, i int) error {
		return c.do(ctx, http.MethodPost, podsPath, fmt.Appendf(nil, podFormat, i))
	})
	if err != nil {
		return nil, err
	}
	patches, err := inParallel(ctx, pods, func(ctx context.Context, i int) error {
		return c.do(ctx, http.MethodPatch, pod(i), []byte(`{"metadata":{"labels":{"patched":"yes"}}}`))
	})
	if err != nil {
		return nil, err
	}
	gets, err := inParallel(ctx, 5*pods, func(ctx context.Context, i int) error { return c.do(ctx, http.MethodGet, pod(i), nil) })
	if err != nil {
		return nil, err
	}
	list, err := c.timeList(ctx, podsPath, pods, 15)
	return []figure{
		{name: fmt.Sprintf("Create %d pods", pods), value: creates, unit: "/s", target: 4},
		{name: "Merge-patch them", value: patches, unit: "/s", target: 4},
		{name: "Get a pod", value: gets, unit: "/s", target: 5},
		milliseconds("List them all", list, 10),
	}, err
}}
