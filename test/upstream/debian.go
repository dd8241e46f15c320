package upstream

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// DebianProgram returns a program that conda-forge lacks: the one on PATH, or else that of a Debian
// package, which it unpacks into ~/.cache/proa without installing it.
func DebianProgram(ctx context.Context, name, pkg string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "proa", "debian-"+pkg)
	path := filepath.Join(dir, "usr", "bin", name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	unpack := exec.CommandContext(ctx, "sh", "-c", `apt-get download "$1" && dpkg -x ./*.deb . && rm ./*.deb`, "sh", pkg)
	unpack.Dir = dir
	if output, err := unpack.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s is not on PATH, and Debian's %s cannot be unpacked: %w\n%s", name, pkg, err, output)
	}
	return exec.LookPath(path)
}
