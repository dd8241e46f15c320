package volume

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func text(data string) file {
	return file{data: []byte(data), mode: 0o640, owner: unchanged, group: unchanged}
}

func TestPublishReplacesEverythingAndLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	first := map[string]file{"a": text("1"), "old/b": text("2")}
	second := map[string]file{"a": text("3"), "new/deep/c": text("4")}
	for _, files := range []map[string]file{first, second, first} {
		if isPublished(dir, files) {
			t.Fatal("published before it was")
		}
		if err := publish(dir, files); err != nil || !isPublished(dir, files) {
			t.Fatalf("not published: %v", err)
		}
		for name, f := range files {
			if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != string(f.data) {
				t.Errorf("%s holds %q, %v", name, got, err)
			}
		}
		if entries, _ := os.ReadDir(dir); len(entries) != 4 {
			t.Errorf("want two names, one link and one version; got %v", entries)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, "a")); err != nil || info.Mode() != 0o640 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestPublishRefusesAPathOutsideAndKeepsTheOldFiles(t *testing.T) {
	parent := t.TempDir()
	dir, good := filepath.Join(parent, "volume"), map[string]file{"a": text("1")}
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := publish(dir, good); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"../../escaped", filepath.Join(parent, "escaped"), dataLink} {
		if err := publish(dir, map[string]file{name: text("x")}); err == nil || !strings.Contains(err.Error(), "inside the volume") {
			t.Errorf("%q: %v", name, err)
		}
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 1 || !isPublished(dir, good) {
		t.Errorf("the volume changed, or has neighbours: %v", entries)
	}
}

func TestHostPathTypes(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		name string
		kind corev1.HostPathType
		ok   bool
	}{
		{"d", corev1.HostPathDirectory, false}, {"d", corev1.HostPathDirectoryOrCreate, true}, {"d", corev1.HostPathDirectory, true},
		{"d", corev1.HostPathFileOrCreate, false}, {"none/f", corev1.HostPathFileOrCreate, false},
		{"f", corev1.HostPathFileOrCreate, true}, {"f", corev1.HostPathFile, true}, {"f", corev1.HostPathSocket, false},
	} {
		if err := prepareHostPath(&corev1.HostPathVolumeSource{Path: filepath.Join(dir, c.name), Type: &c.kind}); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
