//go:build linux

package e2e_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/test/rig"
)

// containers describes each container in a way that any restart changes.
func (c *cluster) containers() string {
	c.t.Helper()
	return c.get("pods", `{range .items[*]}{.metadata.name} {.status.podIP} {.status.containerStatuses[*]['containerID','restartCount']}{"\n"}{end}`)
}

// processes returns the IDs of the living processes of one name.
func processes(t *testing.T, name string) (ids []int) {
	t.Helper()
	all, err := rig.Descendants()
	must(t, err)
	for id, n := range all {
		if n == name {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// writeUntilKilled kills the server in the midst of writes, and returns those that it acknowledged.
func (c *cluster) writeUntilKilled(server *process) (acknowledged []string) {
	configMaps := c.client().CoreV1().ConfigMaps("default")
	for i := range 100_000 {
		if i == 100 {
			go func() { _ = server.cmd.Process.Kill() }()
		}
		name := fmt.Sprint("write-", i)
		if _, err := configMaps.Create(context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
			if i < 100 {
				c.t.Fatal(err)
			}
			break
		}
		acknowledged = append(acknowledged, "configmap/"+name+"\n")
	}
	server.wait()
	return acknowledged
}

func TestARestartLosesNothingAndRestartsNoContainer(t *testing.T) {
	c := newCluster(t)
	server := c.foreground("up")
	url := c.deployWeb()
	containers, pids := c.containers(), processes(t, "web")

	wantNoFailure(t, url, func() {
		acknowledged := c.writeUntilKilled(server)
		server = c.foreground("up")
		wantText(t, c.kubectl("get", "configmaps", "-o", "name"), acknowledged...)

		if code := server.stop(syscall.SIGTERM); code != 0 {
			t.Errorf("SIGTERM ended proa with %d:\n%s", code, server.output())
		}
		c.up()
		// Once a new pod runs, the agent has had its chance to disturb the old ones.
		c.kubectl("scale", "deployment/web", "--replicas=4")
		c.awaitAnswers("v1", 4)
	})

	wantText(t, c.containers(), slices.Collect(strings.Lines(containers))...)
	now := processes(t, "web")
	if len(pids) != 3 || len(now) != 4 || slices.ContainsFunc(pids, func(pid int) bool { return !slices.Contains(now, pid) }) {
		t.Errorf("the containers' processes were %v and are %v", pids, now)
	}
}

func TestAFailedStartLeavesRunningPodsAlone(t *testing.T) {
	c := newCluster(t)
	server := c.foreground("up")
	url := c.deployWeb()
	server.stop(os.Kill)
	wantNoFailure(t, url, func() {
		refuse(t, c.proaCommand("up", "--pod-cidr", "10.245.0.0/16"), "10.244.0.0/16")
		refuse(t, c.proaCommand("up", "--apply", "missing.yaml"), "missing.yaml")
		c.up().awaitAnswers("v1", 3)
	})
}

func TestDownStopsPodsAndUpBringsThemBack(t *testing.T) {
	c := newCluster(t).up("--pod-cidr", "10.245.0.0/24", "--service-cidr", "10.200.0.0/24")
	c.deployWeb()
	// What the host is compared with at the end must show a cluster while there is one.
	wantText(t, strings.Join(footprint(t, c.id()), "\n"), "link proa-", "route 10.245.0.2/32", "rule proa-", "mount "+c.dir, "cgroup ", "process web")

	for range 2 {
		c.proa("down")
		c.wantHostAsBefore(c.id())
	}
	c.up() // with the ranges of the first start
	wantText(t, c.awaitAnswers("v1", 3), "http://10.200.0.")
	wantText(t, c.containers(), " 10.245.0.")
}

func TestCtrlCStopsEverything(t *testing.T) {
	c := newCluster(t)
	server := c.foreground("up")
	c.deployWeb()
	if code := server.stop(os.Interrupt); code != 0 {
		t.Errorf("proa exited with %d:\n%s", code, server.output())
	}
	c.wantHostAsBefore(c.id())
}

func TestDownStopsAServer(t *testing.T) {
	c := newCluster(t)
	server := c.foreground("server")
	c.proa("down")
	if code := server.wait(); code != 0 {
		t.Errorf("the server exited with %d:\n%s", code, server.output())
	}
}

func TestResetAfterEveryProaProcessIsKilled(t *testing.T) {
	c := newCluster(t).up()
	c.deployWeb()
	all, err := rig.Descendants()
	must(t, err)
	for pid, name := range all {
		if name != "web" {
			must(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	c.reset()
}
