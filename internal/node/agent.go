// Package node is the agent that runs a node's pods on a CRI runtime. It reacts to changes of
// pods, to the runtime's events and to probes. It keeps no record of its own: all that it needs
// after a restart is in the runtime and in the pods' statuses, so it restarts no container.
package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/podlog"
	"github.com/proa-run/proa/internal/node/presence"
)

const (
	// podWorkers is how many pods are looked at together. What takes long runs as a task instead.
	podWorkers = 16
	// callTimeout bounds each exchange with the runtime, other than a pull or a grace period.
	callTimeout = 2 * time.Minute
)

// Config describes a node.
type Config struct {
	Name string
	// Dir holds the pods' logs and volumes. The runtime must see it at the same path.
	Dir    string
	NodeIP netip.Addr
	// PodCIDR is published in the Node. The runtime gives out the addresses.
	PodCIDR netip.Prefix
	// CgroupParent is passed to the runtime for every sandbox.
	CgroupParent string
	// Version is what the node reports as its kubelet's version.
	Version string
	// Conn reaches the runtime and its image service.
	Conn *grpc.ClientConn
}

// Agent runs one node. Stopping it leaves the containers running.
type Agent struct {
	config  Config
	running atomic.Pointer[session]
}

// New returns an agent that has not started.
func New(config Config) *Agent { return &Agent{config: config} }

// session is an agent from one Start to the end of its context.
type session struct {
	Config
	env     *loop.Env
	runtime cri.RuntimeServiceClient
	images  cri.ImageServiceClient
	pods    client.Typed[*corev1.Pod]
	report  *presence.Reporter
	machine machine
	events  chan podEvent
	// exits fires when a container has stopped.
	exits   broadcast
	podLoop *loop.Loop[types.UID]
	// version is the runtime's, once it has answered.
	version atomic.Pointer[cri.VersionResponse]

	mu sync.Mutex
	// bound names the pods that are bound to the node.
	bound   map[types.UID]client.Key
	workers map[types.UID]*worker
}

// Start is a [loop.Start]. It returns once the node is registered: Ready, if its runtime answers.
func (a *Agent) Start(ctx context.Context, env *loop.Env) error {
	s, err := newSession(a.config, env)
	if err != nil {
		return fmt.Errorf("node %q: %w", a.config.Name, err)
	}
	s.podLoop = loop.New(ctx, env, s.syncPod)
	if err := client.For[*corev1.Service](env.Client).Watch(ctx, client.Query{}, func(_, _ *corev1.Service) {}); err != nil {
		return err
	}
	if err := s.pods.Watch(ctx, client.OnNode(s.Name), s.podChanged); err != nil {
		return err
	}
	checkHealth, err := s.startHeartbeat(ctx)
	if err != nil {
		return err
	}
	env.Go(func() { s.recordEvents(ctx) })
	env.Go(func() { s.followRuntime(ctx, checkHealth) })
	s.podLoop.Start(ctx, podWorkers)
	a.running.Store(s)
	return nil
}

func newSession(config Config, env *loop.Env) (s *session, err error) {
	if !config.NodeIP.IsValid() {
		return nil, errors.New("it has no address")
	}
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	s = &session{
		Config: config, env: env,
		runtime: cri.NewRuntimeServiceClient(config.Conn), images: cri.NewImageServiceClient(config.Conn),
		pods: client.For[*corev1.Pod](env.Client), report: presence.NewReporter(env),
		events: make(chan podEvent, eventBacklog),
		bound:  map[types.UID]client.Key{}, workers: map[types.UID]*worker{},
	}
	if err := os.MkdirAll(s.podsDir(), 0o700); err != nil {
		return nil, err
	}
	s.machine, err = readMachine(s.Dir)
	return s, err
}

// Handler serves the kubelet's routes.
func (a *Agent) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := a.running.Load()
		if s == nil {
			http.Error(w, "the node's agent is not running", http.StatusServiceUnavailable)
			return
		}
		podlog.Handler(logs{s}).ServeHTTP(w, r)
	})
}

// podsDir holds a directory for each pod, named by its UID.
func (s *session) podsDir() string { return filepath.Join(s.Dir, "pods") }

func (s *session) podChanged(old, cur *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old != nil {
		delete(s.bound, old.UID)
		s.podLoop.Add(old.UID)
	}
	if cur != nil {
		s.bound[cur.UID] = client.KeyOf(cur)
		s.podLoop.Add(cur.UID)
	}
}

// syncPod gives a pod's worker its turn.
func (s *session) syncPod(ctx context.Context, uid types.UID) error {
	if !isPlainName(string(uid)) { // no pod of ours, and no safe name for a directory
		return nil
	}
	s.mu.Lock()
	key, w := s.bound[uid], s.workers[uid]
	if w == nil {
		w = newWorker(ctx, s, uid)
		s.workers[uid] = w
	}
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	w.collectTasks()
	if pod, exists := s.pods.Get(key); exists && pod.UID == uid {
		return unlessDisconnected(w.sync(ctx, pod))
	}
	if done, err := w.abandon(ctx); !done {
		return unlessDisconnected(err)
	}
	w.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.workers, uid)
	return nil
}

// unlessDisconnected drops the error of a runtime that is away: its return gives every pod a turn.
func unlessDisconnected(err error) error {
	if status.Code(err) == codes.Unavailable {
		return nil
	}
	return err
}

func isPlainName(name string) bool {
	return filepath.IsLocal(name) && name != "." && filepath.Base(name) == name
}
