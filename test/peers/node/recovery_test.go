//go:build linux

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/test/rig"
)

// kill ends the server or the runtime as a crash would.
func (c *cluster) kill(command string) {
	c.Helper()
	for pid := range must(rig.Descendants()) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if args := strings.Split(string(line), "\x00"); len(args) > 1 && args[1] == command && slices.Contains(args, c.home+"/data") {
			c.check(unix.Kill(pid, unix.SIGKILL))
			c.await("", func() string { return must(rig.Descendants())[pid] })
			return
		}
	}
	c.Fatalf("no %s runs", command)
}

// keeper notes each of its starts in a claim and in an emptyDir, and prints both.
func (c *cluster) keeper() pod {
	c.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	p := c.run("keeper", `
restartPolicy: Always
containers:
- args: [write /data/f d, write /scratch/f s, cat /data/f, cat /scratch/f, api, wait]
  volumeMounts: [{name: data, mountPath: /data, subPath: part}, {name: scratch, mountPath: /scratch}]
volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: scratch}]`).ready()
	p.prints("d\ns\nsystem:serviceaccount:default:default")
	return p
}

func (p pod) cameBack() {
	p.reaches("Running Ready running+1")
	p.prints("d\nd\ns\ns\nsystem:serviceaccount:default:default")
}

// holdings lists all that pods can leave behind.
func (c *cluster) holdings() []string {
	// What a killed runtime leaves falls to this process, which must reap it as init would.
	for reaped := 1; reaped > 0; {
		reaped, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
	}
	lines := must(rig.Footprint())
	for _, pattern := range []string{"/sys/fs/cgroup/proa-" + c.id(), "/sys/fs/cgroup/*/proa-" + c.id(), c.home + "/data/node", c.home + "/data/runtime"} {
		for _, root := range must(filepath.Glob(pattern)) {
			_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { lines = append(lines, path); return nil })
		}
	}
	// A restart gives new numbers to proa's processes and rules, and keeps the runtime's last log. The folder of
	// volumes comes with the first.
	return slices.DeleteFunc(lines, regexp.MustCompile(`^process proa |^rule proa-\w+(-services)? |\.previous$|node/volumes$`).MatchString)
}

// warmed returns the holdings once a pod has come and gone, and so made what all pods share.
func (c *cluster) warmed() []string {
	c.run("first", busyPod(19999)).ready().delete().reaches("gone")
	return c.holdings()
}

func TestPodsOutliveTheServerAndComeBackAfterTheRuntime(t *testing.T) {
	c := newCluster(t).up()
	before, keeper := c.warmed(), c.keeper()
	random := rand.New(rand.NewPCG(8, 0))
	for round := range 6 {
		for i := range 4 {
			c.run(fmt.Sprint("pod-", round, "-", i), busyPod(20000+round*4+i))
			if round > 0 && i%2 == 0 {
				pod{c, fmt.Sprint("pod-", round-1, "-", i)}.delete()
			}
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		c.kill("up")
		c.proa("up", "--detach")
		c.connect()
	}
	for round := range 6 {
		pod{c, fmt.Sprint("pod-", round, "-1")}.reaches("Running Ready Completed:0 running")
	}
	keeper.reaches("Running Ready running")

	c.kill("runtime")
	keeper.cameBack()
	c.kubectl("delete", "pods,pvc", "--all")
	c.unchanged(before, c.holdings)
}

// busyPod uses each kind of thing that a node must take back.
func busyPod(port int) string {
	return fmt.Sprintf(`
shareProcessNamespace: %t
initContainers: [{args: [write /v/f]}]
containers: [{ports: [{containerPort: 80, hostPort: %d}], volumeMounts: [{name: v, mountPath: /v, subPath: part}]}]
volumes: [{name: v, emptyDir: {medium: Memory}}]`, port%2 == 0, port)
}

func TestRemovingAPodDeletesNothingThroughAMount(t *testing.T) {
	c := newCluster(t).up()
	letter := c.writeFile("precious/letter", "dear")
	p := c.run("pod", `{containers: [{volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v}]}`).ready()
	inside := c.home + "/data/node/pods/" + p.field("metadata.uid") + "/volumes/v/inside"
	c.check(errors.Join(os.Mkdir(inside, 0o755), unix.Mount(filepath.Dir(letter), inside, "", unix.MS_BIND, "")))
	p.delete().reaches("gone")
	c.want("dear", string(tail(letter)))
}

// churned is how many pods come and go, a full node at a time. The tag peers raises it.
var churned = 110

func TestPodsComeAndGoWithoutATrace(t *testing.T) {
	c := newCluster(t).up()
	before, began := c.warmed(), time.Now()
	for done := 0; done < churned; done += 110 {
		var pods []pod
		for i := range 110 {
			pods = append(pods, c.run(fmt.Sprint("pod-", i), busyPod(20000+i)))
		}
		for _, p := range pods {
			p.ready()
		}
		c.check(c.api.CoreV1().Pods(c.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		for _, p := range pods {
			p.reaches("gone")
		}
	}
	c.unchanged(before, c.holdings)
	t.Logf("%d pods in %s", churned, time.Since(began))
}
