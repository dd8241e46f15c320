package scenarios

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

const (
	// patience is how long a step waits, in real time, for what it needs.
	patience = 90 * time.Second
	glance   = 20 * time.Millisecond
)

// Cluster is what a scenario runs on. Its scheduler must be off, and it must have no nodes of its own.
type Cluster struct {
	Config *rest.Config
	// Now is the time of the cluster's controllers, and Pass makes it later by d.
	Now  func() time.Time
	Pass func(d time.Duration)
}

// player is one run of one scenario, in a namespace of its own.
type player struct {
	Cluster
	namespace string
	typed     kubernetes.Interface
	dynamic   dynamic.Interface
	mapper    *restmapper.DeferredDiscoveryRESTMapper
	variables map[string]string
	addresses int

	mu sync.Mutex
	// beating says of each node that the scenario made whether it sends heartbeats.
	beating map[string]bool
}

// Run plays the scenario in a new namespace of its name. The error names the line that failed.
func (s *Scenario) Run(ctx context.Context, cluster Cluster) error {
	p, err := newPlayer(ctx, cluster, s.Name)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var heart sync.WaitGroup
	// A heartbeat that is lost is made up for by the next.
	heart.Go(func() { wait.UntilWithContext(ctx, func(ctx context.Context) { _ = p.beat(ctx) }, heartbeat) })
	defer heart.Wait()
	defer stop()
	for _, step := range s.steps {
		words := strings.Fields(p.expand(strings.Join(step.words, " ")))
		if err := verbs[words[0]](p, ctx, words[1:], p.expand(step.body)); err != nil {
			return fmt.Errorf("%s.txt:%d: %s: %w", s.Name, step.line, strings.Join(words, " "), err)
		}
	}
	return nil
}

func newPlayer(ctx context.Context, cluster Cluster, namespace string) (*player, error) {
	config := rest.CopyConfig(cluster.Config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	p := &player{Cluster: cluster, namespace: namespace, variables: map[string]string{"$NS": namespace}, beating: map[string]bool{}}
	var err error
	if p.typed, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if p.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	p.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(p.typed.Discovery()))
	if _, err := p.typed.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	return p, p.expect(ctx, []string{"serviceaccount/default"}, "")
}

var variable = regexp.MustCompile(`\$[A-Z]+`)

func (p *player) expand(text string) string {
	return variable.ReplaceAllStringFunc(text, func(name string) string {
		if value, ok := p.variables[name]; ok {
			return value
		}
		return name
	})
}

// unmet is the error of a condition that may still come true.
type unmet struct{ error }

// await calls check until it returns anything but unmet.
func await(ctx context.Context, check func() error) error {
	var last unmet
	err := wait.PollUntilContextTimeout(ctx, glance, patience, true, func(context.Context) (bool, error) {
		err := check()
		if errors.As(err, &last) {
			return false, nil
		}
		return true, err
	})
	if wait.Interrupted(err) && last.error != nil {
		return fmt.Errorf("after %v: %w", patience, last.error)
	}
	return err
}
