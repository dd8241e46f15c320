//go:build linux

package e2e_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/console"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
)

// refuseUp checks that a start fails alike in the foreground and detached, and leaves no trace.
func (c *cluster) refuseUp(flags []string, parts ...string) {
	c.t.Helper()
	before := footprint(c.t)
	for _, detach := range []string{"--detach=false", "--detach"} {
		refuse(c.t, c.proaCommand(append([]string{"up", detach}, flags...)...), parts...)
	}
	if before, after := strings.Join(before, "\n"), strings.Join(footprint(c.t), "\n"); before != after {
		c.t.Errorf("the host had:\n%s\nand has:\n%s", before, after)
	}
}

// mount mounts something in the tests' own namespace until the test ends.
func mount(t *testing.T, source, target, kind string, flags uintptr, options string) {
	t.Helper()
	must(t, unix.Mount(source, target, kind, flags, options))
	t.Cleanup(func() { must(t, unix.Unmount(target, unix.MNT_DETACH)) })
}

func TestATakenPortIsRefused(t *testing.T) {
	c := newCluster(t)
	for _, address := range []string{"127.0.0.1:6443", "0.0.0.0:6443"} {
		taken, err := net.Listen("tcp4", address)
		must(t, err)
		c.refuseUp(nil, "6443", "--listen")
		taken.Close()
	}
}

func TestALockedDirectoryIsRefused(t *testing.T) {
	c := newCluster(t).up()
	c.refuseUp([]string{"--listen", "127.0.0.1:7443"}, c.dir, "in use")
	wantText(t, c.kubectl("get", "nodes"), " Ready")
}

func TestANewerFormatIsRefused(t *testing.T) {
	c := newCluster(t).up()
	c.proa("down")
	marker := filepath.Join(c.dir, "proa.json")
	current := readFile(t, marker)
	writeFile(t, marker, `{"format": 999, "id": "`+c.id()+`"}`)
	c.refuseUp(nil, "999", "newer")
	refuse(t, c.proaCommand("reset"), "999", "newer")
	writeFile(t, marker, current)
}

func TestAMissingKernelFeatureIsRefused(t *testing.T) {
	c := newCluster(t)
	mount(t, "tmpfs", "/sys/fs/cgroup", "tmpfs", 0, "size=64k")
	c.refuseUp(nil, "cgroup")
}

func TestARangeOfTheHostsIsRefused(t *testing.T) {
	isolate.Require(t)
	nettest.Outside(t)
	c := newCluster(t)
	c.refuseUp([]string{"--pod-cidr", "192.0.2.0/24"}, "pod range", "192.0.2.0/24", "uplink")
	c.refuseUp([]string{"--service-cidr", "192.0.0.0/16"}, "Service range", "192.0.2.0/24", "uplink")
	c.up() // a range that was refused is not remembered
}

func TestKubectlShowsEachInvalidFieldAndNothingIsStored(t *testing.T) {
	c := newCluster(t).up()
	broken := strings.NewReplacer("replicas: 3", "replicas: -1", "containerPort: 8080", "containerPort: 80800").Replace(readFile(t, webManifest))
	apply := start(t, c.kubectlCommand("apply", "-f", writeFile(t, filepath.Join(c.home, "broken.yaml"), broken)))
	if apply.wait() == 0 {
		t.Error("kubectl apply succeeded")
	}
	wantText(t, apply.output(), "spec.replicas", "spec.template.spec.containers[0].ports[0].containerPort")
	wantText(t, c.kubectl("get", "deployments"), "No resources found")
}

func TestSomebodyElsesDirectoryIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	letter := writeFile(t, filepath.Join(c.dir, "runtime", "letter"), "dear")
	refuse(t, c.proaCommand("reset", "--yes"), c.dir)
	refuse(t, c.proaCommand("down"), c.dir)
	c.refuseUp(nil, c.dir)
	wantText(t, readFile(t, letter), "dear")
}

func TestResetRemovesOnlyWhatProaMade(t *testing.T) {
	c := newCluster(t).up()
	id := c.id()
	notes := writeFile(t, filepath.Join(c.dir, "notes.txt"), "mine")
	linked := writeFile(t, filepath.Join(c.home, "linked", "letter"), "dear")
	must(t, os.Symlink(filepath.Dir(linked), filepath.Join(c.dir, "keys", "link")))

	wantText(t, c.proa("reset"), "notes.txt")
	c.wantHostAsBefore(id)
	wantText(t, readFile(t, notes)+readFile(t, linked), "minedear")
	if entries, err := os.ReadDir(c.dir); err != nil || len(entries) != 1 {
		t.Errorf("want only notes.txt, got %v, %v", entries, err)
	}
}

func TestResetNeverCrossesAMount(t *testing.T) {
	c := newCluster(t).up()
	letter := writeFile(t, filepath.Join(c.home, "mounted", "letter"), "dear")
	target := filepath.Join(c.dir, "keys", "mounted")
	must(t, os.Mkdir(target, 0o700))
	// A bind mount from the same file system cannot be told by its device number.
	mount(t, filepath.Dir(letter), target, "", unix.MS_BIND, "")

	refuse(t, c.proaCommand("reset"), target)
	wantText(t, readFile(t, letter), "dear")
	c.up() // the refusal came before anything was deleted
}

func TestResetAsksOnATerminal(t *testing.T) {
	c := newCluster(t).up()
	for _, answer := range []string{"\n", "no\n"} {
		reset := c.proaCommand("reset")
		reset.Stdin = terminal(t, answer)
		p := start(t, reset)
		if p.wait() == 0 {
			t.Errorf("reset succeeded after the answer %q", answer)
		}
		wantText(t, p.output(), "[y/N]")
		wantText(t, c.kubectl("get", "nodes"), " Ready")
	}
	for answer, flag := range map[string]string{"y\n": "--yes=false", "": "--yes"} {
		reset := c.proaCommand("reset", flag)
		reset.Stdin = terminal(t, answer)
		succeed(t, reset)
		wantGone(t, c.dir)
		c.up()
	}
}

// terminal returns a terminal on which someone has typed input.
func terminal(t *testing.T, input string) *os.File {
	t.Helper()
	keyboard, path, err := console.NewPty()
	must(t, err)
	tty, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { tty.Close(); keyboard.Close() })
	_, err = keyboard.Write([]byte(input))
	must(t, err)
	return tty
}
