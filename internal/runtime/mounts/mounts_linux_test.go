package mounts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/isolate"
)

func TestMain(m *testing.M) { isolate.Main(m) }

func TestRemoveAllNeverCrossesAMount(t *testing.T) {
	isolate.Require(t)
	volume, dir := t.TempDir(), filepath.Join(t.TempDir(), "pod")
	point, data, link := filepath.Join(dir, "a volume"), filepath.Join(volume, "data"), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(
		os.WriteFile(data, nil, 0o600), os.MkdirAll(point, 0o700), os.Symlink(filepath.Dir(dir), link),
		unix.Mount(volume, point, "", unix.MS_BIND, ""), unix.Mount(volume, point, "", unix.MS_BIND, ""),
	); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, point, filepath.Join(link, "pod")} {
		if err := RemoveAll(path); err == nil || !strings.Contains(err.Error(), point) {
			t.Errorf("removing %s gave %v", path, err)
		}
	}
	if err := errors.Join(UnmountAll(dir), RemoveAll(dir), UnmountAll(dir), RemoveAll(dir)); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the directory is still there")
	}
	if _, err := os.Stat(data); err != nil {
		t.Error(err)
	}
}

func TestOverlayTakesTheDeepestImage(t *testing.T) {
	isolate.Require(t)
	base := filepath.Join(t.TempDir(), strings.Repeat("long", 50))
	var layers []string
	for i := range 128 {
		layer := filepath.Join(base, fmt.Sprint(i))
		if err := errors.Join(os.MkdirAll(layer, 0o700), os.WriteFile(filepath.Join(layer, fmt.Sprint(i)), nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		layers = append(layers, layer)
	}
	dir := t.TempDir()
	if err := Overlay(dir, layers); err != nil {
		t.Fatal(err)
	}
	files, err := os.ReadDir(OverlayRoot(dir))
	if err := errors.Join(err, UnmountAll(dir)); err != nil || len(files) != len(layers) {
		t.Errorf("got %d files and the error %v", len(files), err)
	}
}
