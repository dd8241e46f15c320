package upstream

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// DebianProgram returns a program that conda-forge lacks: the one on PATH, or else that of a Debian package.
func DebianProgram(ctx context.Context, name, pkg string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	root, err := Debian(ctx, pkg)
	if err != nil {
		return "", fmt.Errorf("%s is not on PATH: %w", name, err)
	}
	return exec.LookPath(filepath.Join(root, "usr", "bin", name))
}

// Debian unpacks packages, and nothing that they depend on, into a folder of ~/.cache/proa, which it
// returns. It installs nothing.
func Debian(ctx context.Context, packages ...string) (string, error) {
	return unpack(ctx, "debian-", `apt-get download "$@"`, packages)
}

// DebianRoot is [Debian] with all that the packages depend on, which makes the root of an image.
func DebianRoot(ctx context.Context, packages ...string) (string, error) {
	return unpack(ctx, "debian-root-", `mkdir partial && apt-get install --yes --download-only --no-install-recommends \
		-o Dir::State::status=/dev/null -o Dir::Cache="$PWD" -o Dir::Cache::archives="$PWD" -o Debug::NoLocking=1 "$@"`, packages)
}

func unpack(ctx context.Context, prefix, download string, packages []string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "proa", prefix+strings.Join(packages, "+"))
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}
	if err := os.MkdirAll(filepath.Dir(root), 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(filepath.Dir(root), "unpacking-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	script := download + ` && for file in ./*.deb; do dpkg -x "$file" root || exit; done`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script, "sh"}, packages...)...)
	cmd.Dir = work
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot unpack Debian's %v; `apt-get update` may help: %w\n%s", packages, err, output)
	}
	return root, os.Rename(filepath.Join(work, "root"), root)
}
