//go:build cgo

package runtime_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/sys/mountinfo"
	"google.golang.org/grpc"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/runtime"
	"github.com/proa-run/proa/internal/runtime/loader"
)

// TestMain is also the runtime's process, which Ensure starts from a copy of the test program.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "serve" {
		c := runtime.Config{Dir: os.Args[2], ClusterID: os.Args[3]}
		if err := runtime.Serve(context.Background(), c, ledger(filepath.Dir(c.Dir))); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	isolate.Main(m)
}

// ledger is a network that connects nothing. It keeps a file for each attached sandbox, which names its namespace.
type ledger string

func (l ledger) file(id string) string { return filepath.Join(string(l), "attached-"+id) }

func (l ledger) Attach(id, netnsPath string) (netip.Addr, error) {
	return netip.MustParseAddr("192.0.2.7"), os.WriteFile(l.file(id), []byte(netnsPath), 0o600)
}

func (l ledger) Detach(id string) error { return os.RemoveAll(l.file(id)) }

func (l ledger) SetPodCIDR(p netip.Prefix) error {
	return os.WriteFile(filepath.Join(string(l), "cidr"), []byte(p.String()), 0o600)
}

var guestProgram = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "guest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir, "./testdata/guest").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	return os.ReadFile(filepath.Join(dir, "guest"))
})

// A node is a runtime in its own process, with the image "guest".
type node struct {
	api.RuntimeServiceClient
	api.ImageServiceClient
	config runtime.Config
	conn   *grpc.ClientConn
	ledger ledger
}

func newConfig(dir string) runtime.Config {
	return runtime.Config{Dir: runtime.DirIn(dir), ClusterID: "test" + strings.ToLower(rand.Text()[:8])}
}

func ensure(t *testing.T, c runtime.Config) (*grpc.ClientConn, error) {
	return runtime.Ensure(t.Context(), c, []string{"serve", c.Dir, c.ClusterID})
}

func startNode(t *testing.T) *node { return startNodeIn(t, t.TempDir()) }

func startNodeIn(t *testing.T, dataDir string) *node {
	isolate.Require(t)
	n := &node{config: newConfig(dataDir)}
	n.ledger = ledger(filepath.Dir(n.config.Dir))
	t.Cleanup(func() { n.shutdown(t) })
	n.connect(t)
	n.load(t, "guest", v1.Config{})
	return n
}

func (n *node) connect(t *testing.T) {
	n.conn = must(ensure(t, n.config))(t)
	n.RuntimeServiceClient, n.ImageServiceClient = api.NewRuntimeServiceClient(n.conn), api.NewImageServiceClient(n.conn)
}

// shutdown also checks that nothing is left of the node on the machine.
func (n *node) shutdown(t *testing.T) {
	if n.conn != nil {
		_ = n.conn.Close()
	}
	check(t, runtime.Shutdown(context.Background(), n.config))
	if runtime.Running(n.config) {
		t.Error("the runtime still runs")
	}
	if left := n.traces(t); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	if log, _ := os.ReadFile(filepath.Join(n.config.Dir, "runtime.log")); len(log) > 0 {
		t.Errorf("the runtime complained:\n%s", log)
	}
}

// traces lists the node's mounts, and its cgroups at the given path.
func (n *node) traces(t *testing.T, cgroup ...string) []string {
	group := filepath.Join("proa-"+n.config.ClusterID, filepath.Join(cgroup...))
	list := slices.Concat(must(filepath.Glob("/sys/fs/cgroup/*/"+group))(t), must(filepath.Glob("/sys/fs/cgroup/"+group))(t))
	for _, m := range must(mountinfo.GetMounts(mountinfo.PrefixFilter(must(filepath.EvalSymlinks(n.config.Dir))(t))))(t) {
		list = append(list, m.Mountpoint)
	}
	return list
}

func (n *node) attached(sandboxID string) bool {
	_, err := os.Stat(n.ledger.file(sandboxID))
	return !errors.Is(err, fs.ErrNotExist)
}

// A layer maps names to contents. A name that ends in a slash is a directory.
type layer map[string]string

// load makes an image of the guest program and further layers, with the program as entry point unless it has another.
func (n *node) load(t *testing.T, tag string, config v1.Config, layers ...layer) {
	if config.Entrypoint == nil {
		config.Entrypoint = []string{"guest"}
	}
	img := must(mutate.Config(empty.Image, config))(t)
	for _, files := range append([]layer{{"bin/guest": string(must(guestProgram())(t))}}, layers...) {
		var b bytes.Buffer
		w := tar.NewWriter(&b)
		for _, path := range slices.Sorted(maps.Keys(files)) {
			check(t, w.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(files[path]))}))
			must(io.WriteString(w, files[path]))(t)
		}
		check(t, w.Close())
		img = must(mutate.AppendLayers(img, static.NewLayer(b.Bytes(), types.DockerUncompressedLayer)))(t)
	}
	var archive bytes.Buffer
	check(t, tarball.Write(must(name.NewTag(tag))(t), img, &archive))
	must(loader.LoadStream(t.Context(), n.conn, &archive, ""))(t)
}

func podConfig(t *testing.T) *api.PodSandboxConfig {
	return &api.PodSandboxConfig{
		Metadata:     &api.PodSandboxMetadata{Name: "web", Namespace: "default", Uid: rand.Text()},
		Hostname:     "web",
		LogDirectory: t.TempDir(),
		Linux: &api.LinuxPodSandboxConfig{SecurityContext: &api.LinuxSandboxSecurityContext{
			NamespaceOptions: &api.NamespaceOption{Pid: api.NamespaceMode_CONTAINER},
		}},
	}
}

func (n *node) runPod(t *testing.T, config *api.PodSandboxConfig) string {
	return must(n.RunPodSandbox(t.Context(), &api.RunPodSandboxRequest{Config: config}))(t).PodSandboxId
}

// guest describes a container that takes the given steps.
func guest(steps ...string) *api.ContainerConfig {
	name := rand.Text()
	return &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: name}, Image: &api.ImageSpec{Image: "guest"}, Args: steps, LogPath: name + "/0.log",
		Linux: &api.LinuxContainerConfig{SecurityContext: &api.LinuxContainerSecurityContext{}},
	}
}

func (n *node) create(t *testing.T, pod string, config *api.ContainerConfig) (string, error) {
	resp, err := n.CreateContainer(t.Context(), &api.CreateContainerRequest{PodSandboxId: pod, Config: config})
	return resp.GetContainerId(), err
}

func (n *node) start(t *testing.T, pod string, config *api.ContainerConfig) string {
	t.Helper()
	id := must(n.create(t, pod, config))(t)
	must(n.StartContainer(t.Context(), &api.StartContainerRequest{ContainerId: id}))(t)
	return id
}

// startWaiting returns once the container has reached its step "await" or "hang".
func (n *node) startWaiting(t *testing.T, pod string, config *api.ContainerConfig) string {
	t.Helper()
	id := n.start(t, pod, config)
	eventually(t, "the container waits", func() bool { return strings.Contains(n.output(t, id), "waiting") })
	return id
}

func (n *node) status(t *testing.T, id string) *api.ContainerStatus {
	t.Helper()
	return must(n.ContainerStatus(t.Context(), &api.ContainerStatusRequest{ContainerId: id}))(t).Status
}

// ending waits for the container to exit, and returns its code and reason.
func (n *node) ending(t *testing.T, id string) string {
	t.Helper()
	eventually(t, "the container exits", func() bool { return n.status(t, id).State == api.ContainerState_CONTAINER_EXITED })
	return fmt.Sprint(n.status(t, id).ExitCode, " ", n.status(t, id).Reason)
}

// output puts the container's log back together.
func (n *node) output(t *testing.T, id string) string {
	var b strings.Builder
	for line := range strings.Lines(string(must(os.ReadFile(n.status(t, id).LogPath))(t))) {
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 && fields[2] == "F" {
			b.WriteString(fields[3])
		} else {
			b.WriteString(strings.TrimSuffix(fields[len(fields)-1], "\n"))
		}
	}
	return b.String()
}

// run returns the output of a container that must succeed.
func (n *node) run(t *testing.T, pod string, config *api.ContainerConfig) string {
	t.Helper()
	id := n.start(t, pod, config)
	equal(t, n.ending(t, id), "0 Completed")
	return n.output(t, id)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%v\nwant:\n%v", got, want)
	}
}

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got the error %v, want one with %q", err, cause)
	}
}

func lines(each ...string) string { return strings.Join(each, "\n") + "\n" }

func eventually(t *testing.T, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !cond(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out before %s", what)
		}
	}
}
