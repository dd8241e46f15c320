package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

const (
	configMapsPath = "/api/v1/namespaces/default/configmaps"
	bindingsPath   = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings"
	bindingFormat  = `{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":"edit"},"subjects":[{"kind":"ServiceAccount","name":%[1]q}]}`
)

// accessLoad measures what tokens and roles cost, and what a flood does to another user.
var accessLoad = load{name: "access", proaOnly: true, run: func(ctx context.Context, c *cluster, o options) (figures []figure, err error) {
	robot, err := c.account(ctx, "robot")
	if err != nil {
		return nil, err
	}
	n, made := o.scaled(2000), 0
	rate := func(who *client, creates bool) float64 {
		first, count := made, 5*n
		if creates {
			made, count = made+n, n
		}
		perSecond, failure := inParallel(ctx, count, func(ctx context.Context, i int) error {
			if creates {
				return who.do(ctx, http.MethodPost, configMapsPath, fmt.Appendf(nil, `{"metadata":{"name":"c-%d"},"data":{"k":"v"}}`, first+i))
			}
			return who.do(ctx, http.MethodGet, configMapsPath+"/c-0", nil)
		})
		err = errors.Join(err, failure)
		return perSecond
	}
	// The two take turns in both orders, since the machine's pace drifts.
	share := func(name string, creates bool) {
		a1, r1, r2, a2 := rate(c.client, creates), rate(robot, creates), rate(robot, creates), rate(c.client, creates)
		figures = append(figures, figure{name: name + " with a token and a role, of the administrator's rate", value: 100 * (r1 + r2) / (a1 + a2), unit: "%"})
	}
	rate(c.client, true)
	share("Creates", true)
	share("Gets", false)
	_, failure := inParallel(ctx, o.scaled(10_000), func(ctx context.Context, i int) error {
		return c.do(ctx, http.MethodPost, bindingsPath, fmt.Appendf(nil, bindingFormat, fmt.Sprint("other-", i)))
	})
	share(fmt.Sprintf("Gets among %d bindings,", o.scaled(10_000)), false)
	if err = errors.Join(err, failure); err != nil {
		return nil, err
	}
	flooder, err := c.account(ctx, "flooder")
	for _, flood := range [][2]string{{"gets", configMapsPath + "/c-0"}, {"large lists", configMapsPath}} {
		if err == nil {
			var slowest time.Duration
			slowest, err = underFlood(ctx, robot, flooder, flood[1])
			figures = append(figures, milliseconds("99th percentile of gets, while another user keeps 900 "+flood[0]+" in flight", slowest, 0))
		}
	}
	return figures, err
}}

// account returns the client of a new ServiceAccount that may edit.
func (c *cluster) account(ctx context.Context, name string) (*client, error) {
	const accounts = "/api/v1/namespaces/default/serviceaccounts"
	var answer bytes.Buffer
	if err := errors.Join(c.do(ctx, http.MethodPost, accounts, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, name)),
		c.do(ctx, http.MethodPost, bindingsPath, fmt.Appendf(nil, bindingFormat, name)),
		c.send(ctx, http.MethodPost, accounts+"/"+name+"/token", []byte("{}"), &answer)); err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.config)
	// With a dialer of its own, the client shares no connection.
	config.BearerToken, config.Dial = gjson.Get(answer.String(), "status.token").Str, (&net.Dialer{}).DialContext
	return newClient(config)
}

// underFlood fails if any of the victim's requests does.
func underFlood(ctx context.Context, victim, flooder *client, path string) (time.Duration, error) {
	flooding, stop := context.WithTimeout(ctx, time.Minute)
	var flood errgroup.Group
	defer func() { stop(); _ = flood.Wait() }()
	for range 900 {
		flood.Go(func() error {
			for flooding.Err() == nil {
				_ = flooder.do(flooding, http.MethodGet, path, nil)
			}
			return nil
		})
	}
	time.Sleep(time.Second)
	times := make([]time.Duration, 300)
	for i := range times {
		began := time.Now()
		if err := victim.do(ctx, http.MethodGet, configMapsPath+"/c-0", nil); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)*99/100], nil
}
