//go:build peers && linux

package node

import (
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/proa-run/proa/test/upstream"
)

var debianVM upstream.VM

func init() {
	if os.Geteuid() == 0 && !inVM && runtime.GOARCH == "amd64" {
		debianVM = must(upstream.InstallVM(context.Background()))
	}
}

// guestInit runs the tests that the kernel's command line names, and then cuts the power.
const guestInit = `#!/bin/busybox sh
export PATH=/bin:/sbin
busybox mount -t proc none /proc
busybox mount -t devtmpfs none /dev
exec </dev/console >/dev/console 2>&1
busybox --install -s /bin
mkdir -p /dev/pts /dev/shm
mount -t devpts none /dev/pts
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
hostname guest
[ -e /sbin/modprobe ] || { depmod && ln -s /bin/busybox /sbin/modprobe; }
sync
cd /programs
PROA_NODE_VM=1 PROA_NODE_PROGRAMS=/programs ./node.test -test.v -test.run "$tests" -patience 5m
echo "the tests exited with $?"
poweroff -fn
`

// This machine may lack cgroup v2 and IPVS, cannot reboot, and is no place for a privileged pod.
func TestOnDebiansKernel(t *testing.T) {
	c := newCluster(t)
	if debianVM == "" {
		t.Skip("the guest is an amd64")
	}
	c.check(os.Chmod(c.writeFile("root/init", guestInit), 0o755))
	compile := exec.Command("go", "test", "-c", "-tags", "peers", "-o", c.home+"/root/programs/node.test")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	c.want("", outcome(compile))
	c.want("", outcome(exec.Command("cp", "-r", "testdata", programs+"/proa", programs+"/actor", c.home+"/root/programs")))
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Minute)
	defer cancel()
	c.check(debianVM.MakeDisk(ctx, c.home+"/root", c.home+"/disk"))

	for _, tests := range []string{"ScenariosOnProa/^isolation|ScenariosOnProa/host's_processes|ScenariosOnProa/propagates|Greedy|MemoryLimit|BeforeThePowerCut", "AfterThePowerCut|WithIPVS"} {
		guest := debianVM.Guest(ctx, c.home+"/disk", "tests="+tests)
		var console strings.Builder
		guest.Stdout, guest.Stderr = io.MultiWriter(&console, t.Output()), t.Output()
		c.check(guest.Run())
		if output := console.String(); !strings.Contains(output, "the tests exited with 0") || !strings.Contains(output, "PowerCut (") || strings.Contains(output, "--- SKIP") {
			t.Fatal("the guest's tests have not passed")
		}
	}
}

// lasting starts the guest's cluster that is not reset when its test ends.
func lasting(t *testing.T) *cluster {
	if !inVM {
		t.Skip("TestOnDebiansKernel runs this in its guest")
	}
	c := &cluster{T: t, home: "/lasting", kubeconfig: "/lasting/data/kubeconfig", namespace: "default"}
	c.want("…memory…", string(tail("/sys/fs/cgroup/cgroup.controllers")))
	c.proa("up", "--detach")
	return c.connect()
}

func TestBeforeThePowerCut(t *testing.T) {
	c := lasting(t)
	c.check(build())
	c.proa("image", "load", programs+"/actor.tar")
	c.keeper()
}

func TestAfterThePowerCut(t *testing.T) {
	c := lasting(t)
	pod{c, "keeper"}.cameBack()
	c.proa("reset")
}
