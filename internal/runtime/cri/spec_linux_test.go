package cri

import (
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Real containers are tested in package runtime. These cases would give one the run of the machine, or need none.

func TestPrivilegedSpecWithTheNodesProcesses(t *testing.T) {
	s := &sandbox{config: &api.PodSandboxConfig{Linux: &api.LinuxPodSandboxConfig{SecurityContext: &api.LinuxSandboxSecurityContext{
		Privileged: true, NamespaceOptions: &api.NamespaceOption{Pid: api.NamespaceMode_NODE},
	}}}}
	spec, err := (&container{dir: t.TempDir(), sandbox: s}).buildSpec(&api.ContainerConfig{
		Linux: &api.LinuxContainerConfig{SecurityContext: &api.LinuxContainerSecurityContext{Privileged: true}},
	}, v1.Config{Cmd: []string{"true"}}, "")
	if err != nil {
		t.Fatal(err)
	}
	held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_ADMIN, 0, 0, 0)
	for promise, kept := range map[string]bool{
		"no PID namespace": !slices.Contains(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.PIDNamespace}),
		"nothing masked":   len(spec.Linux.MaskedPaths)+len(spec.Linux.ReadonlyPaths) == 0,
		"every device":     spec.Linux.Resources.Devices[0].Allow && len(spec.Linux.Devices) > 0,
		"our capabilities": slices.Contains(spec.Process.Capabilities.Effective, "CAP_SYS_ADMIN") == (held == 1),
		"a writable /sys":  slices.ContainsFunc(spec.Mounts, func(m specs.Mount) bool { return m.Type == "sysfs" && slices.Contains(m.Options, "rw") }),
	} {
		if !kept {
			t.Errorf("the container does not get: %s", promise)
		}
	}
}

func TestStopSignal(t *testing.T) {
	for ofImage, want := range map[string]unix.Signal{
		"": 15, "SIGQUIT": 3, "winch": 28, "9": 9, "SIGRTMIN+3": 37, "RTMAX-1": 63, "0": 0, "65": 0, "SIG": 0, "SIGRTMINE": 0,
	} {
		if got, err := stopSignal(api.Signal_SIGNAL_RUNTIME_DEFAULT, ofImage); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gives %d, %v; want %d", ofImage, got, err, want)
		}
	}
	for n, name := range api.Signal_name {
		if got, err := stopSignal(api.Signal(n), "SIGHUP"); err != nil || (got == unix.SIGHUP) != (n == 0 || name == "SIGNAL_SIGHUP") {
			t.Errorf("%s gives %d, %v", name, got, err)
		}
	}
}

func TestCredentials(t *testing.T) {
	if auth, err := credentials(&api.AuthConfig{Auth: "bWU6YTpi"}); err != nil || auth.Username != "me" || auth.Password != "a:b" {
		t.Errorf("got %+v, %v", auth, err)
	}
	if _, err := credentials(&api.AuthConfig{Auth: "bWU="}); err == nil {
		t.Error("credentials with no password were taken")
	}
}

func TestAWatcherThatFallsBehindIsDropped(t *testing.T) {
	events := make(chan *api.ContainerEventResponse, 1)
	r := &Runtime{watchers: map[chan *api.ContainerEventResponse]bool{events: true}}
	for _, id := range []string{"first", "second", "third"} {
		r.announce(id, &sandbox{}, api.ContainerEventType_CONTAINER_STARTED_EVENT)
	}
	if first, next := <-events, <-events; first.ContainerId != "first" || next != nil {
		t.Errorf("got %v and then %v, want the first event and then the end", first, next)
	}
}
