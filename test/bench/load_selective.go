package main

import (
	"context"
	"fmt"
	"net/http"
)

// selectiveLoad lists the same ten ConfigMaps by label while their namespace grows tenfold. A list
// that costs what it returns takes as long at both sizes.
var selectiveLoad = load{name: "selective", proaOnly: true, run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	const path, selected = "/api/v1/namespaces/default/configmaps", 10
	var figures []figure
	stored := 0
	for _, size := range []int{max(selected, o.scaled(10_000)), max(10*selected, o.scaled(100_000))} {
		_, err := inParallel(ctx, size-stored, func(ctx context.Context, i int) error {
			return c.do(ctx, http.MethodPost, path, fmt.Appendf(nil,
				`{"metadata":{"name":"settings-%d","labels":{"batch":"%d"}},"data":{"mode":"fast"}}`, stored+i, (stored+i)/selected))
		})
		if err != nil {
			return nil, err
		}
		stored = size
		list, err := c.timeList(ctx, path+"?labelSelector=batch%3D0", selected, 501)
		if err != nil {
			return nil, err
		}
		figures = append(figures, milliseconds(fmt.Sprintf("List %d of %d ConfigMaps by label", selected, size), list, 0))
	}
	return figures, nil
}}
