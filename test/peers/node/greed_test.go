//go:build linux

package node

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/diskuse"
	"github.com/proa-run/proa/test/rig"
)

func TestAGreedyPodHarmsOnlyItself(t *testing.T) {
	c := newCluster(t).up("--pod-max-pids", "300")
	neighbour := c.run("neighbour", `containers: [{}]`).ready()
	forker := c.run("forker", `containers: [{args: [fork, wait]}]`)
	flooder := c.run("flooder", `containers: [{args: [flood 60, say the end]}]`)
	scribbler := c.run("scribbler", `{containers: [{args: [fill /v/f 3, wait], volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, emptyDir: {sizeLimit: 1Mi}}]}`)
	hoarder := c.run("hoarder", `containers: [{args: [fill /tmp/f 3, wait], resources: {limits: {ephemeral-storage: 1Mi}}}]`)

	forker.prints("fork: resource temporarily unavailable…")
	flooder.reaches("Succeeded Completed:0")
	c.want("the end", flooder.logs(corev1.PodLogOptions{TailLines: new(int64(1))}))
	if kept := diskuse.Of(c.home + "/data/node/pods/" + flooder.field("metadata.uid")); kept < 10<<20 || kept > 21<<20 {
		t.Errorf("%d bytes of its log are kept", kept)
	}
	scribbler.reaches("Failed Evicted …")
	hoarder.reaches("Failed Evicted …")
	c.want("still here", neighbour.act("say still here"))
	neighbour.reaches("Running Ready running")
}

func TestPodsTogetherHaveAMemoryLimit(t *testing.T) {
	c := newCluster(t)
	var machine unix.Sysinfo_t
	c.check(unix.Sysinfo(&machine))
	c.up("--system-reserved", fmt.Sprint("memory=", machine.Totalram-300<<20), "--eviction-hard", "memory.available<1")
	neighbour := c.run("neighbour", `containers: [{}]`).ready()
	c.run("eater", `containers: [{args: [eat 500, wait]}]`).reaches("Failed …:137")
	neighbour.reaches("Running Ready running")
}

func TestAFullDiskCostsUnusedImagesAndThenAPod(t *testing.T) {
	c := newCluster(t)
	c.check(unix.Mount("none", c.home, "tmpfs", 0, "size=700m"))
	t.Cleanup(func() { c.check(unix.Unmount(c.home, unix.MNT_DETACH)) })
	c.up("--eviction-hard", "nodefs.available<100Mi")
	pulled := c.registry(false).Listener.Addr().String() + "/actor:1"
	c.check(crane.Push(must(rig.Actor(programs+"/actor", "say pulled")), pulled))
	once := c.run("once", fmt.Sprintf(`containers: [{image: %q}]`, pulled))
	once.reaches("Succeeded Completed:0")
	c.proa("image", "load", "--name", "loaded", programs+"/actor")
	neighbour := c.run("neighbour", `containers: [{}]`).ready()

	// The test takes most of the room, so that the pod need not.
	ballast := must(os.Create(c.home + "/ballast"))
	defer ballast.Close()
	c.check(unix.Fallocate(int(ballast.Fd()), 0, 0, must(diskuse.DiskOf(c.home)).FreeBytes-130<<20))
	filler := c.run("filler", `containers: [{args: [fill /tmp/f 60, wait]}]`)
	filler.reaches("Failed Evicted …")
	c.want("TerminationByKubelet", filler.field(`status.conditions.#(type=="DisruptionTarget").reason`))
	c.await("NoSchedule", func() string { return c.nodeField(`spec.taints.#(key=="node.kubernetes.io/disk-pressure").effect`) })
	if images := c.proa("image", "ls"); strings.Contains(images, "127.0.0.1") || !strings.Contains(images, "loaded") {
		t.Errorf("only the pulled image should have gone:\n%s", images)
	}
	neighbour.reaches("Running Ready running")
}
