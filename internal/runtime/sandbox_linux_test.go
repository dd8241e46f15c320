//go:build cgo

package runtime_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestSandbox(t *testing.T) {
	n := startNode(t)
	namespaces := []string{"link /proc/self/ns/net", "link /proc/self/ns/uts", "link /proc/self/ns/ipc"}
	var nodes []string
	for _, step := range namespaces {
		nodes = append(nodes, must(os.Readlink(strings.TrimPrefix(step, "link ")))(t))
	}

	t.Run("its own namespaces", func(t *testing.T) {
		config := podConfig(t)
		config.DnsConfig = &api.DNSConfig{Servers: []string{"192.0.2.1", "192.0.2.2"}, Searches: []string{"a", "b"}, Options: []string{"ndots:5"}}
		config.Linux.Sysctls = map[string]string{"net.ipv4.ip_local_port_range": "2000 3000"}
		pod, other := n.runPod(t, config), n.runPod(t, podConfig(t))

		shared := n.run(t, pod, guest(append(namespaces, "write /dev/shm/file")...))
		equal(t, n.run(t, pod, guest(namespaces...)), shared)
		for _, foreign := range append(strings.Fields(n.run(t, other, guest(namespaces...))), nodes...) {
			equal(t, strings.Contains(shared, foreign), false)
		}
		var pinned unix.Stat_t
		check(t, unix.Stat(string(must(os.ReadFile(n.ledger.file(pod)))(t)), &pinned))
		equal(t, strings.Fields(shared)[0], fmt.Sprintf("net:[%d]", pinned.Ino))

		equal(t, n.run(t, pod, guest("cat /dev/shm/file", "cat /proc/sys/kernel/hostname", "cat /etc/hostname", "cat /etc/hosts",
			"cat /etc/resolv.conf", "cat /proc/sys/net/ipv4/ip_local_port_range", "cat /sys/class/net/lo/flags")),
			lines("written", "web", "web", "127.0.0.1\tlocalhost", "::1\tlocalhost", "192.0.2.7\tweb",
				"search a b", "nameserver 192.0.2.1", "nameserver 192.0.2.2", "options ndots:5", "2000\t3000", "0x9"))
	})
	t.Run("the node's network and IPC", func(t *testing.T) {
		config := podConfig(t)
		options := config.Linux.SecurityContext.NamespaceOptions
		options.Network, options.Ipc = api.NamespaceMode_NODE, api.NamespaceMode_NODE
		pod := n.runPod(t, config)
		equal(t, n.run(t, pod, guest(namespaces...)), lines(nodes...))
		equal(t, n.attached(pod), false)
	})
	t.Run("the pod range reaches the network", func(t *testing.T) {
		must(n.UpdateRuntimeConfig(t.Context(), &api.UpdateRuntimeConfigRequest{
			RuntimeConfig: &api.RuntimeConfig{NetworkConfig: &api.NetworkConfig{PodCidr: "192.0.2.0/24"}},
		}))(t)
		equal(t, string(must(os.ReadFile(filepath.Join(string(n.ledger), "cidr")))(t)), "192.0.2.0/24")
	})
}

func TestLifeOfAPod(t *testing.T) {
	n := startNode(t)
	events := must(n.GetContainerEvents(t.Context(), &api.GetEventsRequest{}))(t)
	must(events.Header())(t)

	config := podConfig(t)
	config.Labels = map[string]string{"app": "web"}
	pod := n.runPod(t, config)
	c := guest("hang")
	c.Labels = map[string]string{"role": "main"}
	id := n.startWaiting(t, pod, c)
	equal(t, must(n.PodSandboxStatus(t.Context(), &api.PodSandboxStatusRequest{PodSandboxId: pod}))(t).Status.Network.Ip, "192.0.2.7")

	_, err := n.RunPodSandbox(t.Context(), &api.RunPodSandboxRequest{Config: config})
	refused(t, err, "exists already")
	_, err = n.create(t, pod, c)
	refused(t, err, "exists already")

	for filter, want := range map[*api.PodSandboxFilter]int{
		nil: 1, {Id: pod, LabelSelector: config.Labels, State: &api.PodSandboxStateValue{}}: 1, {Id: id}: 0,
		{LabelSelector: c.Labels}: 0, {State: &api.PodSandboxStateValue{State: api.PodSandboxState_SANDBOX_NOTREADY}}: 0,
	} {
		equal(t, len(must(n.ListPodSandbox(t.Context(), &api.ListPodSandboxRequest{Filter: filter}))(t).Items), want)
	}
	for filter, want := range map[*api.ContainerFilter]int{
		nil: 1, {Id: id, PodSandboxId: pod, LabelSelector: c.Labels}: 1, {Id: pod}: 0, {PodSandboxId: id}: 0,
		{LabelSelector: map[string]string{"absent": ""}}: 0, {State: &api.ContainerStateValue{}}: 0,
	} {
		equal(t, len(must(n.ListContainers(t.Context(), &api.ListContainersRequest{Filter: filter}))(t).Containers), want)
	}

	for range 2 {
		must(n.StopPodSandbox(t.Context(), &api.StopPodSandboxRequest{PodSandboxId: pod}))(t)
	}
	equal(t, n.ending(t, id), "137 Error")
	equal(t, n.attached(pod), false)
	equal(t, fmt.Sprint(n.traces(t, "pods", pod)), "[]")
	_, err = n.create(t, pod, guest())
	refused(t, err, "has stopped")
	for range 2 {
		must(n.RemovePodSandbox(t.Context(), &api.RemovePodSandboxRequest{PodSandboxId: pod}))(t)
	}
	equal(t, fmt.Sprint(n.records()), "[]")

	for _, want := range []string{
		"pod STARTED []", "container CREATED [CONTAINER_CREATED]", "container STARTED [CONTAINER_RUNNING]",
		"container STOPPED [CONTAINER_EXITED]", "pod STOPPED [CONTAINER_EXITED]", "container DELETED []", "pod DELETED []",
	} {
		e := must(events.Recv())(t)
		var states []api.ContainerState
		for _, s := range e.ContainersStatuses {
			states = append(states, s.State)
		}
		subject := map[string]string{pod: "pod", id: "container"}[e.ContainerId]
		equal(t, fmt.Sprint(subject, " ", strings.Split(e.ContainerEventType.String(), "_")[1], " ", states), want)
	}
}

// records lists the directories of sandboxes and containers.
func (n *node) records() (names []string) {
	for _, folder := range []string{"sandboxes", "containers", "state"} {
		entries, _ := os.ReadDir(filepath.Join(n.config.Dir, folder))
		for _, entry := range entries {
			names = append(names, folder+"/"+entry.Name())
		}
	}
	return names
}

func TestRefusedSandboxes(t *testing.T) {
	n := startNode(t)
	type config = api.PodSandboxConfig
	for cause, change := range map[string]func(*config){
		"metadata":              func(c *config) { c.Metadata = nil },
		"user namespaces":       func(c *config) { c.Linux.SecurityContext.NamespaceOptions.UsernsOptions = &api.UserNamespace{} },
		"hostPort":              func(c *config) { c.PortMappings = []*api.PortMapping{{HostPort: 80}} },
		"64 bytes":              func(c *config) { c.Hostname = strings.Repeat("x", 65) },
		"white space":           func(c *config) { c.DnsConfig = &api.DNSConfig{Searches: []string{"a\nnameserver b"}} },
		"net/nonesuch":          func(c *config) { c.Linux.Sysctls = map[string]string{"net.nonesuch": "1"} },
		"would change the node": func(c *config) { c.Linux.Sysctls = map[string]string{"net/../kernel/nonesuch": "1"} },
	} {
		c := podConfig(t)
		change(c)
		_, err := n.RunPodSandbox(t.Context(), &api.RunPodSandboxRequest{Config: c})
		refused(t, err, cause)
	}
	equal(t, fmt.Sprint(n.records(), n.traces(t, "pods"), must(filepath.Glob(n.ledger.file("*")))(t)), "[] [] []")
}

func TestRefusedContainers(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))
	n.load(t, "commandless", v1.Config{Entrypoint: []string{""}})
	n.load(t, "unstoppable", v1.Config{StopSignal: "SIGNOPE"})
	n.load(t, "odd-users", v1.Config{}, layer{"etc/passwd/": ""})
	type config = api.ContainerConfig
	mount := func(m *api.Mount) func(*config) { return func(c *config) { c.Mounts = []*api.Mount{m} } }
	for cause, change := range map[string]func(*config){
		"no such image":           func(c *config) { c.Image.Image = "absent" },
		"no command is specified": func(c *config) { c.Image.Image = "commandless" },
		`"SIGNOPE" is unknown`:    func(c *config) { c.Image.Image = "unstoppable" },
		"not a regular file":      func(c *config) { c.Image.Image = "odd-users" },
		"outside the pod's log":   func(c *config) { c.LogPath = "../log" },
		`no user "nobody"`:        func(c *config) { c.Linux.SecurityContext.RunAsUsername = "nobody" },
		"is not between":          func(c *config) { c.Linux.SecurityContext.SupplementalGroups = []int64{1 << 32} },
		"privileged sandbox":      func(c *config) { c.Linux.SecurityContext.Privileged = true },
		"seccomp": func(c *config) {
			c.Linux.SecurityContext.Seccomp = &api.SecurityProfile{ProfileType: api.SecurityProfile_Localhost}
		},
		"AppArmor": func(c *config) { c.Linux.SecurityContext.Apparmor = &api.SecurityProfile{} },
		"SELinux":  func(c *config) { c.Linux.SecurityContext.SelinuxOptions = &api.SELinuxOption{Level: "s0"} },
		"not a Linux capability": func(c *config) {
			c.Linux.SecurityContext.Capabilities = &api.Capability{DropCapabilities: []string{"NETRAW"}}
		},
		"no such file":  mount(&api.Mount{ContainerPath: "/a", HostPath: filepath.Join(t.TempDir(), "absent")}),
		"is not noexec": mount(&api.Mount{ContainerPath: "/a", HostPath: t.TempDir(), MountOptions: []string{"suid"}}),
		"is not shared": mount(&api.Mount{ContainerPath: "/a", HostPath: t.TempDir(), Propagation: api.MountPropagation_PROPAGATION_BIDIRECTIONAL}),
	} {
		c := guest()
		change(c)
		_, err := n.create(t, pod, c)
		refused(t, err, cause)
	}
	equal(t, fmt.Sprint(n.records()), "[sandboxes/"+pod+"]")
}
