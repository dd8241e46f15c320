//go:build peers && linux

package node

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/proa-run/proa/test/upstream"
)

var debianVM string

func init() {
	if os.Geteuid() == 0 && !inVM && runtime.GOARCH == "amd64" {
		debianVM = must(upstream.DebianRoot(context.Background(), "qemu-system-x86", "linux-image-cloud-amd64", "busybox-static", "e2fsprogs"))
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
	c.want("", outcome(exec.Command("sh", "-ec", `cp -r testdata "$2"/proa "$2"/actor "$0"/programs; cd "$0"; mkdir bin sbin lib proc sys dev tmp etc run
		cp "$1"/bin/busybox bin; cp -r "$1"/lib/modules lib`, c.home+"/root", debianVM, programs)))
	c.want("", outcome(fromDebian(t, "sbin/mke2fs", "-q", "-t", "ext4", "-d", c.home+"/root", c.writeFile("disk", ""), "4G")))

	for _, tests := range []string{"ScenariosOnProa/^isolation|ScenariosOnProa/host's_processes|ScenariosOnProa/propagates|Greedy|MemoryLimit|BeforeThePowerCut", "AfterThePowerCut|WithIPVS"} {
		guest := fromDebian(t, "usr/bin/qemu-system-x86_64", "-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
			"-m", "2G", "-smp", "2", "-L", debianVM+"/usr/share/qemu", "-L", debianVM+"/usr/share/seabios",
			"-drive", "if=none,id=disk,format=raw,file="+c.home+"/disk", "-device", "nvme,serial=disk,drive=disk",
			"-kernel", must(filepath.Glob(debianVM + "/boot/vmlinuz-*"))[0],
			"-append", "quiet panic=-1 console=ttyS0 root=/dev/nvme0n1 rootwait rw init=/init tests="+tests)
		var console strings.Builder
		guest.Stdout, guest.Stderr = io.MultiWriter(&console, t.Output()), t.Output()
		c.check(guest.Run())
		if output := console.String(); !strings.Contains(output, "the tests exited with 0") || !strings.Contains(output, "PowerCut (") || strings.Contains(output, "--- SKIP") {
			t.Fatal("the guest's tests have not passed")
		}
	}
}

// fromDebian runs a program with the loader and the libraries that were unpacked beside it.
func fromDebian(t *testing.T, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	t.Cleanup(cancel)
	libraries := debianVM + "/lib/x86_64-linux-gnu:" + debianVM + "/usr/lib/x86_64-linux-gnu"
	cmd := exec.CommandContext(ctx, debianVM+"/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", append([]string{"--library-path", libraries, debianVM + "/" + program}, args...)...)
	cmd.Env = []string{"QEMU_MODULE_DIR=" + debianVM + "/usr/lib/x86_64-linux-gnu/qemu"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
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
