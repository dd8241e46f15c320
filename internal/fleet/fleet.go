package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/network/policy"
	"github.com/proa-run/proa/internal/node/localdisk"
	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/internal/tunnel"
	"github.com/proa-run/proa/internal/webhook"
)

// maxBody bounds what an agent sends.
const maxBody = 1 << 20

// Fleet is the server's end. Set its exported fields before any use.
type Fleet struct {
	Terms
	// Client must be local.
	Client       client.Interface
	Authority    *pki.Authority
	Clock        clock.Clock
	LoopbackOnly bool
	// Prepare starts the parts that real nodes need, and Planner among them. It is called again and again.
	Prepare func() error
	Planner policy.Planner
	// Attach makes a node's routes reachable through the API.
	Attach func(node string, routes http.Handler)
	// Usage is what the agents report.
	Usage Usage

	registering sync.Mutex
	// agents holds each node's latest *tunnel.Agent.
	agents sync.Map
	own    atomic.Pointer[ownNode]
}

// ownNode is the one in the server's process.
type ownNode struct {
	name string
	disk localdisk.Dir
}

// Routes returns the handlers of the server's routes, by pattern.
func (f *Fleet) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + TokensPath: answer(f.CreateToken),
		"GET " + JoinPath:    http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, f.Terms) }),
		"POST " + JoinPath:   answer(f.admit),
		"GET " + TunnelPath:  http.HandlerFunc(f.serveTunnel),
		"POST " + PolicyPath: answer(func(ctx context.Context, r policy.Request) (policy.Answer, error) {
			node, err := f.caller(ctx)
			if err != nil {
				return policy.Answer{}, err
			}
			return f.Planner.Await(ctx, node, r)
		}),
	}
}

func answer[In, Out any](work func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in)
		if err == nil {
			out, err = work(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			send(w, out)
		}
	}
}

func send(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// caller returns the node whose agent asks.
func (f *Fleet) caller(ctx context.Context) (string, error) {
	node, isNode := auth.NodeOf(auth.UserOf(ctx))
	if !isNode {
		return "", errors.New("only a node's agent can ask this")
	}
	return node, f.Prepare()
}

func (f *Fleet) serveTunnel(w http.ResponseWriter, r *http.Request) {
	node, err := f.caller(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	conn, ok := tunnel.Accept(w, r)
	if !ok {
		return
	}
	defer conn.Close()
	agent, err := tunnel.To(conn)
	if err != nil {
		return
	}
	defer agent.Close()
	if old, had := f.agents.Swap(node, agent); had {
		_ = old.(*tunnel.Agent).Close()
	}
	defer f.agents.CompareAndDelete(node, agent)
	f.Attach(node, agent)
	f.Usage.follow(r.Context(), node, agent)
}

func (f *Fleet) agent(node string) (*tunnel.Agent, bool) {
	found, _ := f.agents.Load(node)
	agent, connected := found.(*tunnel.Agent)
	return agent, connected
}

// Dial is the [webhook.Dialer] that reaches an endpoint through the agent of its node.
func (f *Fleet) Dial(ctx context.Context, e webhook.Endpoint) (net.Conn, error) {
	if agent, connected := f.agent(e.Node); connected {
		return agent.Dial(ctx, e.Address)
	}
	// Without a node of its own, the server has no route to pods, and the packets would leave the cluster.
	if node, exists := client.For[*corev1.Node](f.Client).Get(client.Key{Name: e.Node}); exists && node.Annotations[KeyAnnotation] != "" && f.own.Load() == nil {
		return nil, fmt.Errorf("the agent of the node %s is not connected", e.Node)
	}
	return webhook.DialDirectly(ctx, e)
}

// SetOwnNode says that a node runs in this process, and where it keeps its volumes.
func (f *Fleet) SetOwnNode(name string, disk localdisk.Dir) { f.own.Store(&ownNode{name, disk}) }

// DiskOf returns the disk of a node that can be reached.
func (f *Fleet) DiskOf(node string) (localdisk.Disk, bool) {
	if own := f.own.Load(); own != nil && own.name == node {
		return own.disk, true
	}
	agent, connected := f.agent(node)
	return localdisk.Remote{Agent: agent}, connected
}
