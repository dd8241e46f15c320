//go:build linux

package e2e_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const userID = 54321

// user is someone without privileges, whose home holds the cluster's directory at its default place.
type user struct{ *cluster }

func newUser(t *testing.T) user {
	c := newCluster(t)
	c.dir = filepath.Join(c.home, ".local", "share", "proa")
	must(t, os.Chown(c.home, userID, userID))
	passwd := fmt.Sprintf("root:x:0:0::/root:/bin/sh\nuser:x:%d:%[1]d::%s:/bin/sh\n", userID, c.home)
	mount(t, writeFile(t, filepath.Join(c.home, "passwd"), passwd), "/etc/passwd", "", unix.MS_BIND, "")
	return user{c}
}

// plain returns a proa command as the user types it.
func (u user) plain(args ...string) *exec.Cmd {
	cmd := u.bare(program("proa"), args...)
	cmd.Dir = u.home
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: userID, Gid: userID}}
	return cmd
}

// sudo returns a proa command as sudo runs it: as root, with root's home.
func (u user) sudo(args ...string) *exec.Cmd {
	cmd := u.bare(program("proa"), args...)
	cmd.Env = append(cmd.Env, "HOME="+u.t.TempDir(), fmt.Sprint("SUDO_UID=", userID), fmt.Sprint("SUDO_GID=", userID))
	return cmd
}

func wantOwner(t *testing.T, path string, uid uint32, mode fs.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	must(t, err)
	if owner := info.Sys().(*syscall.Stat_t).Uid; owner != uid || info.Mode().Perm() != mode {
		t.Errorf("%s belongs to %d with mode %v; want %d and %v", path, owner, info.Mode().Perm(), uid, mode)
	}
}

func TestAfterSudoUpTheUserNeedsNoSudo(t *testing.T) {
	u := newUser(t)
	succeed(t, u.sudo("up", "--detach"))
	wantOwner(t, filepath.Join(u.home, ".local"), userID, 0o700)
	wantOwner(t, u.dir, userID, 0o700)
	wantOwner(t, u.kubeconfig(), userID, 0o600)
	wantOwner(t, filepath.Join(u.dir, "runtime", "cri.sock"), userID, 0o600)

	succeed(t, u.plain("image", "load", "--name", "web:v1", program("v1/web")))
	succeed(t, u.plain("kubectl", "apply", "-f", writeFile(t, filepath.Join(u.home, "web.yaml"), readFile(t, webManifest))))
	u.awaitAnswers("v1", 3)

	refuse(t, u.plain("down"), "sudo")
	refuse(t, u.plain("reset"), "sudo")
	succeed(t, u.sudo("down"))
	refuse(t, u.plain("up"), "sudo")
	succeed(t, u.sudo("up", "--detach"))
	wantText(t, succeed(t, u.plain("kubectl", "get", "nodes")), " Ready")
	wantText(t, succeed(t, u.plain("image", "ls")), "web")
	succeed(t, u.sudo("reset"))
	wantGone(t, u.dir)
}

func TestWithoutRootTheNodeIsSimulated(t *testing.T) {
	u := newUser(t)
	manifest := writeFile(t, filepath.Join(u.home, "web.yaml"), readFile(t, webManifest))
	wantText(t, succeed(t, u.plain("up", "--detach", "--apply", manifest)), "simulated", "sudo")
	succeed(t, u.plain("kubectl", "rollout", "status", "deployment/web"))
	succeed(t, u.plain("down"))

	// Taking the advice moves the same application to real containers.
	succeed(t, u.sudo("up", "--detach"))
	u.loadWeb("v1")
	u.awaitAnswers("v1", 3)
}

func TestRootFollowsNoLinkInTheUsersDirectory(t *testing.T) {
	u := newUser(t)
	succeed(t, u.plain("up", "--detach"))
	succeed(t, u.plain("down"))
	elsewhere := t.TempDir()
	letter := writeFile(t, filepath.Join(elsewhere, "letter"), "dear")
	for name, target := range map[string]string{"runtime": elsewhere, "node": elsewhere, "proa.log": letter, "kubeconfig": letter} {
		link := filepath.Join(u.dir, name)
		must(t, os.RemoveAll(link))
		must(t, os.Symlink(target, link))
		refuse(t, u.sudo("up", "--detach"), link)
		must(t, os.Remove(link))
	}
	wantOwner(t, letter, 0, 0o644)
	if entries, err := os.ReadDir(elsewhere); err != nil || len(entries) != 1 || readFile(t, letter) != "dear" {
		t.Errorf("root wrote through a link: %v, %v", entries, err)
	}
	succeed(t, u.plain("reset"))
}
