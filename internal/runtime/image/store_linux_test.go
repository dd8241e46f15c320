package image

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/isolate"
)

func TestNames(t *testing.T) {
	s := newStore(t)
	img := imageOf(t, "a")
	id := must(load(t, s, dockerArchive(t, map[string]v1.Image{"app": img, "team/app:v1": img, "localhost:5000/app": img}), ""))(t)[0].ID
	for ref, want := range map[string]bool{
		"app": true, "app:latest": true, "docker.io/library/app": true, "index.docker.io/library/app": true,
		"team/app:v1": true, "localhost:5000/app:latest": true, id: true, id[7:]: true, id[7:19]: true,
		"app:v1": false, "team/app": false, "example.com/app": false, id[7:10]: false, "": false,
	} {
		if _, found := s.Get(ref); found != want {
			t.Errorf("%q is found: %v", ref, found)
		}
	}
	check(t, s.Untag("app"))
	equal(t, fmt.Sprint(s.List()[0].Tags), "[docker.io/team/app:v1 localhost:5000/app:latest]")
	check(t, s.Remove("team/app:v1"))
	equal(t, len(s.List()), 0)
	equal(t, errors.Is(s.Remove(id), ErrNotFound), true)
}

func TestLayersStayWhileNeeded(t *testing.T) {
	s := newStore(t)
	must(load(t, s, dockerArchive(t, map[string]v1.Image{"one": imageOf(t, "base", "1"), "two": imageOf(t, "base", "2")}), ""))(t)
	equal(t, countLayers(t, s), 3)

	use := must(s.Use("one"))(t)
	check(t, s.Untag("one"))
	equal(t, tree(t, use.Layers[0]), "1")
	use.Release()
	use.Release()
	equal(t, countLayers(t, s), 2)

	must(load(t, s, dockerArchive(t, map[string]v1.Image{"two": imageOf(t, "base", "3")}), ""))(t)
	equal(t, fmt.Sprint(len(s.List()), countLayers(t, s), contents(t, s, "two")), "1 2[3 base]")
	check(t, s.Untag("two"))
	equal(t, tree(t, s.dir), "index.json")
}

func TestOpenAfterACrash(t *testing.T) {
	s := newStore(t)
	must(load(t, s, dockerArchive(t, map[string]v1.Image{"app": imageOf(t, "a")}), ""))(t)
	before := tree(t, s.dir)
	for _, dir := range []string{"tmp/layer1/fs", "layers/unlisted/fs"} {
		check(t, os.MkdirAll(s.path(dir), 0o700))
		check(t, os.WriteFile(s.path(dir, "half"), nil, 0o600))
	}
	s = must(Open(s.dir))(t)
	equal(t, tree(t, s.dir), before)
	equal(t, contents(t, s, "app"), "[a]")

	// A list that cannot be read must not be taken for an empty one, or every layer would go.
	check(t, os.WriteFile(s.path("index.json"), []byte("{"), 0o600))
	_, err := Open(s.dir)
	refused(t, err, "is damaged")
	equal(t, tree(t, s.dir), before)
}

func TestFullDisk(t *testing.T) {
	isolate.Require(t)
	dir := t.TempDir()
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { check(t, unix.Unmount(dir, 0)) })
	s := must(Open(dir))(t)
	must(load(t, s, dockerArchive(t, map[string]v1.Image{"app": imageOf(t, "a")}), ""))(t)
	before := tree(t, dir)
	// The first size fits until it is unpacked, and the second does not fit at all.
	for _, size := range []int{600 << 10, 2 << 20} {
		_, err := s.Load(t.Context(), bytes.NewReader(tarOf(t, file("big", strings.Repeat("x", size)))), LoadOptions{Name: "app", Directory: true})
		refused(t, err, "no space left")
		equal(t, tree(t, dir), before)
	}
}
