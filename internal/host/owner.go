//go:build linux

package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/sudo"
)

// After `sudo proa up`, root works in a directory that belongs to a user. That user could run any
// pod anyway, so these checks guard against accidents and against third parties, not against the owner.

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// checkAccess tells a user that a cluster needs root, and keeps root from following a link out of
// the directory, or from taking someone else's files for its runtime's.
func checkAccess(path string) error {
	root := os.Geteuid() == 0
	for _, name := range datadir.Names() {
		entry := filepath.Join(path, name)
		info, err := os.Lstat(entry)
		switch {
		case !root && (errors.Is(err, fs.ErrPermission) || err == nil && ownerOf(info) == 0):
			return fmt.Errorf("the cluster in %s needs root: use sudo, or another --data-dir", path)
		case !root || err != nil:
		case info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%s is a symbolic link, which proa does not follow as root: remove it", entry)
		case (name == datadir.Runtime || name == datadir.Node || name == datadir.Guests) && ownerOf(info) != 0:
			return fmt.Errorf("%s holds what root runs, but belongs to user %d: give it back to root, or remove it", entry, ownerOf(info))
		}
	}
	return nil
}

// checkOwner refuses a third party's directory, since its owner would gain root through the cluster.
func checkOwner(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // it is yet to be made, or making it gives the better error
	}
	if uid, _, sudoed := sudo.Invoker(); ownerOf(info) != 0 && (!sudoed || ownerOf(info) != uid) {
		return fmt.Errorf("%s belongs to user %d, who would gain root through the cluster: run sudo as that user, or choose another --data-dir", path, ownerOf(info))
	}
	return nil
}

// makeParents makes the missing directories above path, such as ~/.local, for whoever ran sudo.
func makeParents(path string) error {
	parent := filepath.Dir(filepath.Clean(path))
	if _, err := os.Stat(parent); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return nil
	}
	if err := makeParents(parent); err != nil {
		return err
	}
	if err := os.Mkdir(parent, 0o700); err != nil {
		return fmt.Errorf("cannot make the data directory: %w", err)
	}
	return giveToInvoker(parent)
}

// handOver lets whoever ran sudo use kubectl and load images. The modes stay private.
func handOver(dir *datadir.Dir) error {
	// The dot reaches the directory itself where its path is a link.
	return giveToInvoker(dir.Path+"/.", dir.Join(datadir.MarkerFile), dir.Join(datadir.Kubeconfig), runtimeOf(dir).Socket())
}

func giveToInvoker(paths ...string) error {
	uid, gid, sudoed := sudo.Invoker()
	if !sudoed {
		return nil
	}
	for _, path := range paths {
		if err := os.Lchown(path, uid, gid); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
