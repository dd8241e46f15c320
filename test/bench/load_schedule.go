package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/profile"
)

const (
	zonedNodeFormat = `{"metadata":{"name":"worker-%d","labels":{"kubernetes.io/hostname":"worker-%[1]d","topology.kubernetes.io/zone":"zone-%d"}},
"status":{"allocatable":{"cpu":"32","memory":"128Gi","pods":"110"},"conditions":[{"type":"Ready","status":"True"}]}}`
	scheduledPodFormat = `{"metadata":{"namespace":"default","name":"pod-%d","labels":{"app":"app-%d"}},
"spec":{%s"containers":[{"name":"web","image":"web:1","resources":{"requests":{"cpu":"100m","memory":"%dKi"}}}]}}`
	apartFormat = `"affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[
{"topologyKey":"kubernetes.io/hostname","labelSelector":{"matchLabels":{"app":"app-%d"}}}]}},
"topologySpreadConstraints":[{"maxSkew":1,"topologyKey":"topology.kubernetes.io/zone","whenUnsatisfiable":"DoNotSchedule","labelSelector":{"matchLabels":{"app":"app-%[1]d"}}}],`
	zones, groups = 5, 30
)

// podKind says what the pods of a load ask for.
type podKind struct {
	words           string
	grouped, varied bool
}

var (
	plainPods, plainShapes     = podKind{}, podKind{words: ", each of another shape,", varied: true}
	groupedPods, groupedShapes = podKind{words: " in 30 groups", grouped: true}, podKind{" in 30 groups, each of another shape,", true, true}
)

func (k podKind) pod(i int) []byte {
	rules, memory := "", 64<<10
	if k.grouped {
		rules = fmt.Sprintf(apartFormat, i%groups)
	}
	if k.varied {
		memory += i
	}
	return fmt.Appendf(nil, scheduledPodFormat, i, i%groups, rules, memory)
}

func zonedNode(i int) []byte { return fmt.Appendf(nil, zonedNodeFormat, i, i%zones) }

// scheduleLoad times pods from the first create to the last binding.
func scheduleLoad(name string, pods, nodes int, kind podKind, target float64) load {
	return load{name: name, bare: true, run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
		pods, nodes := o.scaled(pods), o.scaled(nodes)
		ctx, stop := context.WithTimeout(ctx, 20*time.Minute)
		defer stop()
		if err := c.addZonedNodes(ctx, nodes); err != nil {
			return nil, err
		}
		group, working := errgroup.WithContext(ctx)
		began := time.Now()
		group.Go(func() error { return c.awaitBound(working, pods) })
		group.Go(func() error {
			_, err := withClients(working, 32, pods, func(ctx context.Context, i int) error { return c.do(ctx, http.MethodPost, podsPath, kind.pod(i)) })
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		}
		title := fmt.Sprintf("%d pods%s on %d nodes", pods, kind.words, nodes)
		figures := []figure{{name: "Schedule " + title, value: float64(pods) / time.Since(began).Seconds(), unit: "/s", target: target}}
		if !c.isProa {
			return figures, nil
		}
		if err := c.awaitEvents(ctx, pods); err != nil {
			return nil, err
		}
		figures = append(figures, figure{name: "The same, to the last Event stored: " + title, value: float64(pods) / time.Since(began).Seconds(), unit: "/s"})
		rate, err := decide(ctx, pods, nodes, kind)
		return append(figures, figure{name: "Decide alone, without storage: " + title, value: rate, unit: "/s"}), err
	}}
}

// addZonedNodes does by hand what the controllers would: it makes the account, and lifts the nodes' first taint.
func (c *client) addZonedNodes(ctx context.Context, n int) error {
	_, err := inParallel(ctx, n, func(ctx context.Context, i int) error {
		return errors.Join(c.do(ctx, http.MethodPost, "/api/v1/nodes", zonedNode(i)),
			c.do(ctx, http.MethodPatch, fmt.Sprint("/api/v1/nodes/worker-", i), []byte(`{"spec":{"taints":null}}`)))
	})
	if err == nil {
		err = c.do(ctx, http.MethodPost, "/api/v1/namespaces/default/serviceaccounts", []byte(`{"metadata":{"name":"default"}}`))
	}
	// Both schedulers get time to take the nodes in.
	time.Sleep(2 * time.Second)
	return err
}

// awaitEvents returns once every pod's Event is stored.
func (c *client) awaitEvents(ctx context.Context, n int) error {
	for {
		var answer bytes.Buffer
		var page corev1.EventList
		if err := c.send(ctx, http.MethodGet, "/api/v1/namespaces/default/events?limit=1", nil, &answer); err != nil {
			return err
		}
		if err := json.Unmarshal(answer.Bytes(), &page); err != nil || int64(len(page.Items))+ptr.Deref(page.RemainingItemCount, 0) >= int64(n) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// decide returns how many of the pods the engine places in a second, in this process.
func decide(ctx context.Context, pods, nodes int, kind podKind) (float64, error) {
	cluster, rules, objects := model.New(), profile.Default(), make([]corev1.Pod, pods)
	var err error
	for i := range nodes {
		node := &corev1.Node{}
		err = errors.Join(err, json.Unmarshal(zonedNode(i), node))
		cluster.Set(node)
	}
	for i := range objects {
		err = errors.Join(err, json.Unmarshal(kind.pod(i), &objects[i]))
	}
	if err != nil {
		return 0, err
	}
	e, random, began := &engine.Engine{Cluster: cluster}, rand.New(rand.NewPCG(1, 1)), time.Now()
	for i := range objects {
		a, err := e.Try(ctx, rules, model.NewPod(&objects[i]))
		if err != nil || len(a.Feasible) == 0 {
			return 0, errors.Join(err, errors.New(a.Summary()))
		}
		ranking, err := a.Rank(false)
		if err != nil {
			return 0, err
		}
		cluster.Place(a.Pod, a.Best(ranking, random).Name)
	}
	return float64(pods) / time.Since(began).Seconds(), nil
}
