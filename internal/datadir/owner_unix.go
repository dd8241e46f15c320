//go:build unix

package datadir

import (
	"os"
	"syscall"
)

// Rewrite is WriteFile for a file that root may have given to a user, who keeps it.
func Rewrite(path string, text []byte) error {
	before, missing := os.Lstat(path)
	if err := WriteFile(path, text); err != nil || missing != nil || os.Geteuid() != 0 {
		return err
	}
	owner := before.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
