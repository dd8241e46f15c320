package upstream

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
)

// VM is qemu with Debian's kernel, unpacked in a folder. Its guests have no network.
type VM string

// InstallVM needs the network.
func InstallVM(ctx context.Context) (VM, error) {
	root, err := DebianRoot(ctx, "qemu-system-x86", "linux-image-cloud-amd64", "busybox-static", "e2fsprogs")
	return VM(root), err
}

// MakeDisk makes a disk of a folder that has an /init, adding busybox and the kernel's modules.
func (v VM) MakeDisk(ctx context.Context, folder, disk string) error {
	for _, cmd := range []*exec.Cmd{
		exec.CommandContext(ctx, "sh", "-ec", `: >"$2"; cd "$0"; mkdir -p bin sbin lib proc sys dev tmp etc run; cp "$1"/bin/busybox bin; cp -r "$1"/lib/modules lib`, folder, string(v), disk),
		v.command(ctx, "sbin/mke2fs", "-q", "-t", "ext4", "-d", folder, disk, "4G"),
	} {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	return nil
}

// Guest returns the command of a guest whose console is its output. Its /init gets a variable, as NAME=VALUE.
func (v VM) Guest(ctx context.Context, disk, variable string) *exec.Cmd {
	root := string(v)
	kernels, _ := filepath.Glob(root + "/boot/vmlinuz-*")
	return v.command(ctx, "usr/bin/qemu-system-x86_64", "-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-m", "2G", "-smp", "2", "-L", root+"/usr/share/qemu", "-L", root+"/usr/share/seabios",
		"-drive", "if=none,id=disk,format=raw,file="+disk, "-device", "nvme,serial=disk,drive=disk",
		"-kernel", append(kernels, "")[0], "-append", "quiet panic=-1 console=ttyS0 root=/dev/nvme0n1 rootwait rw init=/init "+variable)
}

// command runs a program with the loader and the libraries that were unpacked beside it.
func (v VM) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	root := string(v)
	libraries := root + "/lib/x86_64-linux-gnu:" + root + "/usr/lib/x86_64-linux-gnu"
	cmd := exec.CommandContext(ctx, root+"/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", append([]string{"--library-path", libraries, root + "/" + program}, args...)...)
	cmd.Env = []string{"QEMU_MODULE_DIR=" + root + "/usr/lib/x86_64-linux-gnu/qemu"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
