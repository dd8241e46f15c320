package mounts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// OverlayRoot is where Overlay mounts, given the same dir.
func OverlayRoot(dir string) string { return filepath.Join(dir, "rootfs") }

// OverlayChanges is where Overlay keeps what is written, given the same dir.
func OverlayChanges(dir string) string { return filepath.Join(dir, "upper") }

// Overlay mounts a writable view of layers, topmost first, at OverlayRoot(dir). Changes are kept in dir.
func Overlay(dir string, layers []string) error {
	upper, work, root := OverlayChanges(dir), filepath.Join(dir, "work"), OverlayRoot(dir)
	for _, d := range []string{upper, work, root} {
		if err := os.MkdirAll(d, 0o755); err != nil {
			return err
		}
	}
	// Directories are named by descriptor: the options must fit one page, and a path may hold commas and colons.
	var names []string
	for _, d := range append([]string{upper, work}, layers...) {
		f, err := os.OpenFile(d, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		names = append(names, fmt.Sprintf("/proc/self/fd/%d", f.Fd()))
	}
	options := fmt.Sprintf("index=off,upperdir=%s,workdir=%s,lowerdir=%s", names[0], names[1], strings.Join(names[2:], ":"))
	if err := unix.Mount("overlay", root, "overlay", 0, options); err != nil {
		return fmt.Errorf("mount overlayfs at %q: %w", root, err)
	}
	return nil
}
