package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/proa-run/proa/internal/isolate"
)

func TestMain(m *testing.M) { isolate.Main(m) }

// newStore needs root, as unpacking sets owners.
func newStore(t testing.TB) *Store {
	isolate.Require(t)
	return must(Open(t.TempDir()))(t)
}

type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func special(kind byte, name, target string) entry {
	return entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o755}}
}

func tarOf(t testing.TB, entries ...entry) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, e := range entries {
		check(t, w.WriteHeader(&e.Header))
		must(io.WriteString(w, e.content))(t)
	}
	check(t, w.Close())
	return b.Bytes()
}

func entriesOf(t testing.TB, archive []byte) (entries []entry) {
	r := tar.NewReader(bytes.NewReader(archive))
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		entries = append(entries, entry{*h, string(must(io.ReadAll(r))(t))})
	}
	return entries
}

func gzipped(t testing.TB, data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))(t)
	check(t, w.Close())
	return b.Bytes()
}

// layerOf makes a layer with one file, whose name is also its content.
func layerOf(t testing.TB, name string, options ...tarball.LayerOption) v1.Layer {
	data := tarOf(t, file(name, name))
	return must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }, options...))(t)
}

func imageFor(t testing.TB, arch string, layers ...v1.Layer) v1.Image {
	base := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch}))(t)
	return must(mutate.AppendLayers(base, layers...))(t)
}

func imageOf(t testing.TB, files ...string) v1.Image {
	var layers []v1.Layer
	for _, name := range files {
		layers = append(layers, layerOf(t, name))
	}
	return imageFor(t, runtime.GOARCH, layers...)
}

// forTwoPlatforms lists a foreign image before img.
func forTwoPlatforms(t testing.TB, img v1.Image) v1.ImageIndex {
	on := func(arch string) v1.Descriptor {
		return v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
	}
	return mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageFor(t, "mips", layerOf(t, "foreign")), Descriptor: on("mips")},
		mutate.IndexAddendum{Add: img, Descriptor: on(runtime.GOARCH)})
}

func dockerArchive(t testing.TB, images map[string]v1.Image) []byte {
	tagged := map[name.Tag]v1.Image{}
	for tag, img := range images {
		tagged[must(name.NewTag(tag))(t)] = img
	}
	var b bytes.Buffer
	check(t, tarball.MultiWrite(tagged, &b))
	return b.Bytes()
}

func ociArchive(t testing.TB, index v1.ImageIndex, annotations map[string]string) []byte {
	dir := t.TempDir()
	check(t, must(layout.Write(dir, empty.Index))(t).AppendIndex(index, layout.WithAnnotations(annotations)))
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	check(t, w.AddFS(os.DirFS(dir)))
	check(t, w.Close())
	return b.Bytes()
}

// tree lists what is under dir, without the directories.
func tree(t testing.TB, dir string) string {
	var names []string
	check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	}))
	return strings.Join(names, " ")
}

// contents lists the files of an image's layers, topmost first.
func contents(t testing.TB, s *Store, ref string) string {
	use := must(s.Use(ref))(t)
	defer use.Release()
	var layers []string
	for _, dir := range use.Layers {
		layers = append(layers, tree(t, dir))
	}
	return fmt.Sprint(layers)
}

func countLayers(t testing.TB, s *Store) int { return len(must(os.ReadDir(s.path("layers")))(t)) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func refused(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got the error %v, want one with %q", err, cause)
	}
}
