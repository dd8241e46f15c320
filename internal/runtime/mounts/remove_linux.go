package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// UnmountAll detaches every mount at or under dir.
func UnmountAll(dir string) error {
	points, err := under(dir)
	if err != nil {
		return err
	}
	var errs []error
	for _, point := range slices.Backward(points) {
		errs = append(errs, Unmount(point))
	}
	return errors.Join(errs...)
}

// Unmount detaches the mount at path, if there is one.
func Unmount(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return fmt.Errorf("unmount %q: %w", path, err)
}

// RemoveAll removes dir and all that it holds. It removes nothing while anything is mounted at or under dir.
func RemoveAll(dir string) error {
	points, err := under(dir)
	if err != nil {
		return err
	}
	if len(points) > 0 {
		return fmt.Errorf("cannot remove %q while something is mounted at %q: unmount that first", dir, points[0])
	}
	return os.RemoveAll(dir)
}

// under lists the mount points at or under dir, oldest first.
func under(dir string) ([]string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	infos, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	if err != nil {
		return nil, fmt.Errorf("list mounts: %w", err)
	}
	points := make([]string, len(infos))
	for i, info := range infos {
		points[i] = info.Mountpoint
	}
	return points, nil
}
