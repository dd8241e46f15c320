//go:build cgo

package runtime_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/runtime"
	"github.com/proa-run/proa/internal/runtime/loader"
)

func (n *node) processes(t *testing.T, group string) []int {
	return must(cgroup.Cluster(n.config.ClusterID).Child(group).Processes())(t)
}

func (n *node) kill(t *testing.T) {
	pids := n.processes(t, "runtime")
	equal(t, len(pids), 1)
	check(t, unix.Kill(pids[0], unix.SIGKILL))
	eventually(t, "the runtime is gone", func() bool { return unix.Kill(pids[0], 0) != nil })
}

func TestContainersOutliveClients(t *testing.T) {
	n := startNode(t)
	id := n.startWaiting(t, n.runPod(t, podConfig(t)), guest("await"))
	before := n.processes(t, ".")
	equal(t, len(before), 2) // no shim and no pause process
	daemon := n.processes(t, "runtime")[0]
	equal(t, must(unix.Getsid(daemon))(t), daemon)
	equal(t, must(os.Readlink(fmt.Sprintf("/proc/%d/exe", daemon)))(t), filepath.Join(n.config.Dir, "bin/proa"))

	check(t, n.conn.Close())
	n.connect(t)
	equal(t, fmt.Sprint(n.processes(t, ".")), fmt.Sprint(before))
	equal(t, n.status(t, id).State, api.ContainerState_CONTAINER_RUNNING)
}

// The path is too long for a socket's address, and holds a link and the separators of overlayfs and libcontainer.
func TestAnAwkwardDirectory(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(t.TempDir(), link))
	n := startNodeIn(t, filepath.Join(link, `a,b:c\ "`+strings.Repeat("long", 50)))
	equal(t, n.run(t, n.runPod(t, podConfig(t)), guest("say hello")), lines("hello"))
}

func TestRecoveryAfterTheRuntimesDeath(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))
	done, running := n.start(t, pod, guest("exit 3")), n.startWaiting(t, pod, guest("hang"))
	created, torn := must(n.create(t, pod, guest()))(t), must(n.create(t, pod, guest()))(t)
	n.ending(t, done)
	check(t, os.Truncate(filepath.Join(n.config.Dir, "containers", torn, "status.json"), 10))
	check(t, os.Chown(n.config.Socket(), 1234, 5678))
	n.kill(t)

	// The connection that we have starts another runtime.
	var status *api.PodSandboxStatusResponse
	eventually(t, "a runtime answers", func() bool {
		status, _ = n.PodSandboxStatus(t.Context(), &api.PodSandboxStatusRequest{PodSandboxId: pod})
		return status != nil
	})
	equal(t, status.Status.State, api.PodSandboxState_SANDBOX_NOTREADY)
	equal(t, len(status.ContainersStatuses), 3)
	equal(t, n.ending(t, done), "3 Error")
	equal(t, n.ending(t, running), "255 Unknown")
	equal(t, n.ending(t, created), "255 Unknown")
	equal(t, n.attached(pod), false)
	equal(t, fmt.Sprint(n.traces(t, "pods")), "[]")
	var socket unix.Stat_t
	check(t, unix.Stat(n.config.Socket(), &socket))
	equal(t, fmt.Sprintf("%o %d:%d", socket.Mode&0o777, socket.Uid, socket.Gid), "600 1234:5678")

	must(n.RemovePodSandbox(t.Context(), &api.RemovePodSandboxRequest{PodSandboxId: pod}))(t)
	equal(t, fmt.Sprint(n.records()), "[]")
	equal(t, n.run(t, n.runPod(t, podConfig(t)), guest("say again")), lines("again"))
}

func TestShutdown(t *testing.T) {
	n, neighbour := startNode(t), startNode(t)
	bystander := neighbour.startWaiting(t, neighbour.runPod(t, podConfig(t)), guest("await"))
	pod := n.runPod(t, podConfig(t))
	id := n.startWaiting(t, pod, guest("await"))

	n.shutdown(t)
	equal(t, n.attached(pod), false)
	_, err := runtime.Dial(t.Context(), n.config)
	refused(t, err, "no container runtime is running")
	n.connect(t)
	equal(t, n.ending(t, id), "0 Completed")
	equal(t, n.output(t, id), lines("waiting", "terminated"))

	n.startWaiting(t, n.runPod(t, podConfig(t)), guest("hang"))
	n.kill(t)
	n.shutdown(t)
	equal(t, neighbour.status(t, bystander).State, api.ContainerState_CONTAINER_RUNNING)
}

func TestACopiedDirectoryLeavesTheOriginalRunning(t *testing.T) {
	n := startNode(t)
	id := n.startWaiting(t, n.runPod(t, podConfig(t)), guest("await"))
	refused(t, runtime.Shutdown(t.Context(), runtime.Config{Dir: t.TempDir(), ClusterID: n.config.ClusterID}), "from another directory")
	equal(t, n.status(t, id).State, api.ContainerState_CONTAINER_RUNNING)
}

func TestAFailedStartSaysWhy(t *testing.T) {
	isolate.Require(t)
	c := newConfig(t.TempDir())
	t.Cleanup(func() { check(t, runtime.Shutdown(t.Context(), c)) })
	check(t, os.MkdirAll(filepath.Join(c.Dir, "images"), 0o700))
	check(t, os.WriteFile(filepath.Join(c.Dir, "images/index.json"), []byte(`{"version":2}`), 0o600))
	_, err := ensure(t, c)
	refused(t, err, "use a newer proa")
	equal(t, strings.Count(err.Error(), "\n"), 0)
}

func TestLoadPath(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))
	root := filepath.Join(t.TempDir(), "Root")
	check(t, os.MkdirAll(filepath.Join(root, "usr/bin"), 0o755))
	program := filepath.Join(root, "usr/bin/web")
	check(t, os.WriteFile(program, must(guestProgram())(t), 0o755))
	check(t, os.Link(program, filepath.Join(root, "usr/bin/zz")))
	check(t, os.Symlink("/usr/bin", filepath.Join(root, "bin")))

	equal(t, fmt.Sprint(must(loader.LoadPath(t.Context(), n.conn, program, ""))(t)[0].RepoTags), "[docker.io/library/web:latest]")
	c := guest("link /proc/self/exe", "write /tmp/file")
	c.Image.Image = must(n.PullImage(t.Context(), &api.PullImageRequest{Image: &api.ImageSpec{Image: "web"}}))(t).ImageRef
	c.Linux.SecurityContext.RunAsUser = &api.Int64Value{Value: 7}
	equal(t, n.run(t, pod, c), lines("/web"))

	must(loader.LoadPath(t.Context(), n.conn, root+"/", ""))(t)
	c = guest("link /proc/self/exe")
	c.Image.Image, c.Command = "root", []string{"/bin/zz"}
	equal(t, n.run(t, pod, c), lines("/usr/bin/zz"))

	_, err := loader.LoadPath(t.Context(), n.conn, program, "Not A Name")
	refused(t, err, "is not an image name")
	_, err = loader.LoadPath(t.Context(), n.conn, t.TempDir(), "empty")
	refused(t, err, "holds no file")
	check(t, loader.Untag(t.Context(), n.conn, "root"))
	refused(t, loader.Untag(t.Context(), n.conn, "root"), `no such image: "root"`)
	equal(t, len(must(n.ListImages(t.Context(), &api.ListImagesRequest{}))(t).Images), 2)
}
