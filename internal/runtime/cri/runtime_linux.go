package cri

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-streaming/pkg/streaming"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/runtime/image"
)

// version is raised when a client may need to tell runtimes apart.
const version = "1.1.0"

// The folders of a Runtime's directory.
const (
	sandboxesDir  = "sandboxes"
	containersDir = "containers"
	stateDir      = "state"
)

// ImageSource lends containers their images, as [image.Store.Use] does.
type ImageSource interface {
	Use(ref string) (image.Use, error)
}

// Network connects sandboxes. Package runtime states the contract.
type Network interface {
	Attach(sandboxID, netnsPath string) (netip.Addr, error)
	Detach(sandboxID string) error
}

// Runtime is CRI's RuntimeService.
//
// Locks are taken in this order: a sandbox's ops, a container's ops, mu.
type Runtime struct {
	api.UnimplementedRuntimeServiceServer

	dir     string
	handle  *os.File // dir, open for as long as the process runs
	pods    cgroup.Group
	images  ImageSource
	network Network
	// streams starts the server for exec, attach and port-forward when it is first needed.
	streams func() (streaming.Server, error)

	mu         sync.Mutex
	sandboxes  map[string]*sandbox
	containers map[string]*container
	names      map[name]string // to IDs; taken before the work starts, so that a repeated request makes no twin
	watchers   map[chan *api.ContainerEventResponse]bool
}

// A name is what CRI's metadata makes unique: a pod's UID or a container's sandbox, with a name and an attempt.
type name struct {
	scope, name string
	attempt     uint32
}

// New returns a Runtime that keeps its state in dir and its containers under the cgroup pods. Sandboxes and
// containers that were running there before are ended, and reported so.
func New(dir string, pods cgroup.Group, images ImageSource, network Network) (*Runtime, error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	r := &Runtime{
		dir: dir, handle: handle, pods: pods, images: images, network: network,
		sandboxes:  map[string]*sandbox{},
		containers: map[string]*container{},
		names:      map[name]string{},
		watchers:   map[chan *api.ContainerEventResponse]bool{},
	}
	r.streams = sync.OnceValues(r.serveStreams)
	return r, r.recover()
}

func (r *Runtime) path(folder, id string) string { return filepath.Join(r.dir, folder, id) }

// reserve takes a name, and returns the ID for its holder.
func (r *Runtime) reserve(n name) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if holder, taken := r.names[n]; taken {
		return "", status.Errorf(codes.AlreadyExists, "attempt %d of %q exists already, as %s", n.attempt, n.name, holder)
	}
	var id [16]byte
	rand.Read(id[:])
	r.names[n] = hex.EncodeToString(id[:])
	return r.names[n], nil
}

// forget drops a sandbox or a container, and frees its name.
func (r *Runtime) forget(id string, n name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sandboxes, id)
	delete(r.containers, id)
	if r.names[n] == id {
		delete(r.names, n)
	}
}

func (r *Runtime) sandbox(id string) (*sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sandboxes[id]; s != nil {
		return s, nil
	}
	return nil, status.Errorf(codes.NotFound, "no sandbox has the ID %q", id)
}

func (r *Runtime) container(id string) (*container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[id]; c != nil {
		return c, nil
	}
	return nil, status.Errorf(codes.NotFound, "no container has the ID %q", id)
}

// Version names the runtime, which may be older than the program that asks.
func (r *Runtime) Version(context.Context, *api.VersionRequest) (*api.VersionResponse, error) {
	return &api.VersionResponse{Version: "0.1.0", RuntimeName: "proa", RuntimeVersion: version, RuntimeApiVersion: "v1"}, nil
}

// Status reports readiness. The socket is served only after the runtime and its network are set up.
func (r *Runtime) Status(context.Context, *api.StatusRequest) (*api.StatusResponse, error) {
	return &api.StatusResponse{
		Status: &api.RuntimeStatus{Conditions: []*api.RuntimeCondition{
			{Type: api.RuntimeReady, Status: true},
			{Type: api.NetworkReady, Status: true},
		}},
		RuntimeHandlers: []*api.RuntimeHandler{{Features: &api.RuntimeHandlerFeatures{RecursiveReadOnlyMounts: true}}},
		Features:        &api.RuntimeFeatures{SupplementalGroupsPolicy: true, MountOptions: true},
	}, nil
}

// RuntimeConfig says that cgroups are made directly, not through systemd.
func (r *Runtime) RuntimeConfig(context.Context, *api.RuntimeConfigRequest) (*api.RuntimeConfigResponse, error) {
	return &api.RuntimeConfigResponse{Linux: &api.LinuxRuntimeConfiguration{CgroupDriver: api.CgroupDriver_CGROUPFS}}, nil
}

// UpdateRuntimeConfig hands the node's pod range to a network that takes one.
func (r *Runtime) UpdateRuntimeConfig(_ context.Context, req *api.UpdateRuntimeConfigRequest) (*api.UpdateRuntimeConfigResponse, error) {
	text := req.GetRuntimeConfig().GetNetworkConfig().GetPodCidr()
	if text == "" {
		return &api.UpdateRuntimeConfigResponse{}, nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return nil, invalid("the pod range %q is not one CIDR", text)
	}
	if n, ok := r.network.(interface{ SetPodCIDR(netip.Prefix) error }); ok {
		err = n.SetPodCIDR(prefix)
	}
	return &api.UpdateRuntimeConfigResponse{}, err
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}
