//go:build cgo

package runtime_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/cgroups"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestProcess(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))
	n.load(t, "app", v1.Config{
		Entrypoint: []string{"guest", "say entrypoint"}, Cmd: []string{"say cmd"},
		Env: []string{"A=x=y", "B=image", "UNSET"}, WorkingDir: "/made/on/demand", User: "app",
	}, layer{
		"etc/passwd": "root:x:0:0::/root:\napp:x:1000:2000::/home/app:\n",
		"etc/group":  "staff:x:50:app\nother:x:60:\n",
	})
	type config = api.ContainerConfig
	type security = api.LinuxContainerSecurityContext
	id := func(v int64) *api.Int64Value { return &api.Int64Value{Value: v} }
	steps := func(s ...string) []string { return append([]string{"/bin/guest"}, s...) }
	for name, test := range map[string]struct {
		config   *config
		security *security
		want     string
	}{
		"the image's command":        {&config{}, nil, lines("entrypoint", "cmd")},
		"args replace CMD":           {&config{Args: []string{"say args"}}, nil, lines("entrypoint", "args")},
		"a command drops ENTRYPOINT": {&config{Command: steps("say command")}, nil, lines("command")},
		"command and args":           {&config{Command: steps(), Args: []string{"say $(A) `b`"}}, nil, lines("$(A) `b`")},
		"environment": {
			&config{Command: steps("env A", "env B", "env HOSTNAME", "env HOME", "env PATH"), Envs: []*api.KeyValue{{Key: "B", Value: []byte("pod")}}},
			nil, lines("x=y", "pod", "web", "/home/app", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
		},
		"the image's directory": {&config{Command: steps("link /proc/self/cwd")}, nil, lines("/made/on/demand")},
		"the pod's directory":   {&config{Command: steps("link /proc/self/cwd"), WorkingDir: "/etc"}, nil, lines("/etc")},
		"the image's user":      {&config{Command: steps("id", "status CapEff")}, nil, lines("1000 2000 [50 2000]", "0000000000000000")},
		"an unlisted user":      {&config{Command: steps("id")}, &security{RunAsUser: id(7)}, lines("7 0 [0]")},
		"groups merge": {
			&config{Command: steps("id")}, &security{RunAsGroup: id(9), SupplementalGroups: []int64{70}}, lines("1000 9 [9 50 70]"),
		},
		"strict groups": {
			&config{Command: steps("id")}, &security{SupplementalGroupsPolicy: api.SupplementalGroupsPolicy_Strict}, lines("1000 2000 [2000]"),
		},
		"confined by default": {
			&config{Command: steps("pid", "status CapEff", "status NoNewPrivs", "cat /proc/keys", "write /proc/sys/kernel/hostname", "device /node")},
			&security{RunAsUser: id(0)},
			lines("1", "00000000a80425fb", "0", "error: open /proc/sys/kernel/hostname: read-only file system", "error: open /node: operation not permitted"),
		},
		"confined further": {
			&config{Command: steps("status CapBnd", "status NoNewPrivs", "write /file", "write /etc/hosts")},
			&security{
				RunAsUser: id(0), NoNewPrivs: true, ReadonlyRootfs: true,
				Capabilities: &api.Capability{DropCapabilities: []string{"all"}, AddCapabilities: []string{"NET_BIND_SERVICE"}},
			},
			lines("0000000000000400", "1", "error: open /file: read-only file system", "error: open /etc/hosts: read-only file system"),
		},
		"no input":   {&config{Command: steps("read")}, nil, lines("error: EOF")},
		"a terminal": {&config{Command: steps("link /proc/self/fd/1"), Tty: true}, nil, "/dev/pts/0\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			c := test.config
			c.Metadata, c.LogPath, c.Image = &api.ContainerMetadata{Name: name}, name, &api.ImageSpec{Image: "app"}
			c.Linux = &api.LinuxContainerConfig{SecurityContext: test.security}
			equal(t, n.run(t, pod, c), test.want)
		})
	}
}

func TestFiles(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))

	t.Run("layers", func(t *testing.T) {
		repeated := layer{"repeated": "again\n"}
		n.load(t, "layered", v1.Config{},
			layer{"a/gone": "", "a/kept": "", "a/changed": "old\n", "b/hidden": "", "c/hidden": ""}, repeated,
			layer{"a/.wh.gone": "", "a/changed": "new\n", "b/.wh..wh..opq": "", "b/new": "", ".wh.c": "", "c/": "", "repeated": "once\n"}, repeated)
		c := guest("ls /a", "ls /b", "ls /c", "cat /a/changed", "cat /repeated")
		c.Image.Image = "layered"
		equal(t, n.run(t, pod, c), lines("[changed kept]", "[new]", "[]", "new", "again"))
	})
	t.Run("a container's writes are its own", func(t *testing.T) {
		equal(t, n.run(t, pod, guest("write /file", "cat /file")), lines("written"))
		equal(t, n.run(t, pod, guest("cat /file")), lines("error: open /file: no such file or directory"))
	})
	t.Run("volumes", func(t *testing.T) {
		outer, inner := t.TempDir(), t.TempDir()
		hosts := filepath.Join(inner, "hosts")
		check(t, os.WriteFile(hosts, []byte("mine\n"), 0o644))
		c := guest("write /data/file", "write /data/inner/file", "cat /etc/hosts")
		c.Mounts = []*api.Mount{
			{ContainerPath: "/data/inner", HostPath: inner, Readonly: true},
			{ContainerPath: "/data", HostPath: outer},
			{ContainerPath: "/etc/hosts", HostPath: hosts},
		}
		id := n.start(t, pod, c)
		n.ending(t, id)
		equal(t, n.output(t, id), lines("error: open /data/inner/file: read-only file system", "mine"))
		must(n.RemoveContainer(t.Context(), &api.RemoveContainerRequest{ContainerId: id}))(t)
		equal(t, string(must(os.ReadFile(filepath.Join(outer, "file")))(t)), "written\n")
	})
	t.Run("logs", func(t *testing.T) {
		id := n.start(t, pod, guest("warn oh", "exit 3"))
		equal(t, n.ending(t, id), "3 Error")
		_, record, _ := strings.Cut(string(must(os.ReadFile(n.status(t, id).LogPath))(t)), " ")
		equal(t, record, "stderr F oh\n")
		equal(t, len(n.run(t, pod, guest("flood 1000000"))), 1000000)
	})
	t.Run("a rotated log", func(t *testing.T) {
		id := n.startWaiting(t, pod, guest("await"))
		check(t, os.Remove(n.status(t, id).LogPath))
		must(n.ReopenContainerLog(t.Context(), &api.ReopenContainerLogRequest{ContainerId: id}))(t)
		must(n.StopContainer(t.Context(), &api.StopContainerRequest{ContainerId: id, Timeout: 60}))(t)
		equal(t, n.output(t, id), lines("terminated"))
	})
	t.Run("an image outlives its name while in use", func(t *testing.T) {
		n.load(t, "doomed", v1.Config{}, layer{"version": "1\n"})
		c := guest("await", "cat /version")
		c.Image.Image = "doomed"
		id := n.startWaiting(t, pod, c)
		n.load(t, "doomed", v1.Config{}, layer{"version": "2\n"})
		next := guest("cat /version")
		next.Image.Image = "doomed"
		equal(t, n.run(t, pod, next), lines("2"))
		must(n.StopContainer(t.Context(), &api.StopContainerRequest{ContainerId: id, Timeout: 60}))(t)
		equal(t, n.output(t, id), lines("waiting", "terminated", "1"))
	})
}

func TestEndings(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))
	stop := func(t *testing.T, id string, grace int64) {
		must(n.StopContainer(t.Context(), &api.StopContainerRequest{ContainerId: id, Timeout: grace}))(t)
		equal(t, n.status(t, id).State, api.ContainerState_CONTAINER_EXITED)
	}
	t.Run("the image's stop signal", func(t *testing.T) {
		n.load(t, "usr1", v1.Config{StopSignal: "SIGUSR1"})
		c := guest("await")
		c.Image.Image = "usr1"
		id := n.startWaiting(t, pod, c)
		stop(t, id, 60)
		equal(t, n.ending(t, id), "0 Completed")
		equal(t, n.output(t, id), lines("waiting", "user defined signal 1"))
	})
	t.Run("killed after the grace period", func(t *testing.T) {
		id := n.startWaiting(t, pod, guest("hang"))
		stop(t, id, 1)
		equal(t, n.ending(t, id), "137 Error")
		stop(t, id, 1)
	})
	t.Run("an open input keeps a reader waiting", func(t *testing.T) {
		c := guest("say waiting", "read")
		c.Stdin = true
		id := n.startWaiting(t, pod, c)
		must(n.ExecSync(t.Context(), &api.ExecSyncRequest{ContainerId: id, Cmd: []string{"guest"}}))(t)
		stop(t, id, 0)
		equal(t, n.output(t, id), lines("waiting"))
	})
	t.Run("limits", func(t *testing.T) {
		files, want := []string{"cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us", "cat /sys/fs/cgroup/memory/memory.limit_in_bytes"}, "90000"
		if cgroups.IsCgroup2UnifiedMode() {
			files, want = []string{"cat /sys/fs/cgroup/cpu.max", "cat /sys/fs/cgroup/memory.max"}, "90000 100000"
		}
		c := guest(append(files, "cat /proc/self/oom_score_adj", "eat 256")...)
		c.Linux.Resources = &api.LinuxContainerResources{CpuQuota: 90000, CpuPeriod: 100000, MemoryLimitInBytes: 64 << 20, OomScoreAdj: 1000}
		id := n.start(t, pod, c)
		equal(t, n.ending(t, id), "137 OOMKilled")
		equal(t, n.output(t, id), lines(want, "67108864", "1000"))
	})
	t.Run("a missing command", func(t *testing.T) {
		for _, tty := range []bool{false, true} {
			c := guest()
			c.Command, c.Tty = []string{"nonesuch"}, tty
			id := must(n.create(t, pod, c))(t)
			_, err := n.StartContainer(t.Context(), &api.StartContainerRequest{ContainerId: id})
			refused(t, err, `"nonesuch": executable file not found`)
			equal(t, n.ending(t, id), "128 StartError")
			equal(t, n.status(t, id).Message, `exec: "nonesuch": executable file not found in $PATH`)
		}
	})
	t.Run("stopped before its start", func(t *testing.T) {
		id := must(n.create(t, pod, guest()))(t)
		stop(t, id, 60)
		_, err := n.StartContainer(t.Context(), &api.StartContainerRequest{ContainerId: id})
		refused(t, err, "started or stopped before")
	})
}

func TestExecSync(t *testing.T) {
	n := startNode(t)
	c := guest("write /dev/shm/file", "hang")
	c.Envs = []*api.KeyValue{{Key: "A", Value: []byte("b")}}
	c.Linux.SecurityContext.RunAsUser = &api.Int64Value{Value: 7}
	id := n.startWaiting(t, n.runPod(t, podConfig(t)), c)
	exec := func(timeout int64, cmd ...string) (*api.ExecSyncResponse, error) {
		return n.ExecSync(t.Context(), &api.ExecSyncRequest{ContainerId: id, Cmd: cmd, Timeout: timeout})
	}

	resp := must(exec(60, "guest", "cat /dev/shm/file", "env A", "id", "status CapBnd", "warn oh", "exit 4"))(t)
	equal(t, string(resp.Stdout), lines("written", "b", "7 0 [0]", "00000000a80425fb"))
	equal(t, string(resp.Stderr), lines("oh"))
	equal(t, resp.ExitCode, 4)

	equal(t, len(must(exec(0, "guest", "flood 5000000"))(t).Stdout), 1<<20)

	_, err := exec(1, "guest", "hang")
	equal(t, status.Code(err), codes.DeadlineExceeded)
	_, err = exec(60, "nonesuch")
	refused(t, err, "executable file not found")

	// A process that failed to start and was never collected would keep the container from ending.
	must(n.StopContainer(t.Context(), &api.StopContainerRequest{ContainerId: id}))(t)
	_, err = exec(60, "guest")
	refused(t, err, "not running")
}
