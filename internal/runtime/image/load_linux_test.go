package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"
)

func load(t testing.TB, s *Store, data []byte, name string) ([]Image, error) {
	return s.Load(t.Context(), bytes.NewReader(data), LoadOptions{Name: name})
}

// rewrite returns the archive with each member changed.
func rewrite(t testing.TB, archive []byte, change func(entry) []entry) []byte {
	var entries []entry
	for _, e := range entriesOf(t, archive) {
		entries = append(entries, change(e)...)
	}
	return tarOf(t, entries...)
}

func TestLoad(t *testing.T) {
	img := imageOf(t, "lower", "upper")
	docker := dockerArchive(t, map[string]v1.Image{"app:v1": img})
	oci := func(key, value string) []byte {
		return ociArchive(t, forTwoPlatforms(t, img), map[string]string{key: value})
	}
	for form, test := range map[string]struct {
		data []byte
		name string
	}{
		"docker save": {data: docker},
		"gzipped":     {data: gzipped(t, docker)},
		"zstd":        {data: must(zstd.NewWriter(nil))(t).EncodeAll(docker, nil)},
		"renamed":     {dockerArchive(t, map[string]v1.Image{"other": img}), "app:v1"},
		"packed again, with links": {data: rewrite(t, docker, func(e entry) []entry {
			return []entry{special(tar.TypeSymlink, "./"+e.Name, "real/"+e.Name), file("./real/"+e.Name, e.content)}
		})},
		"OCI from containerd": {data: oci("io.containerd.image.name", "docker.io/library/app:v1")},
		"OCI with a name":     {data: oci("org.opencontainers.image.ref.name", "app:v1")},
		"OCI with a tag":      {oci("org.opencontainers.image.ref.name", "v1"), "app:v1"},
	} {
		t.Run(form, func(t *testing.T) {
			s := newStore(t)
			loaded := must(load(t, s, test.data, test.name))(t)
			equal(t, fmt.Sprint(len(loaded), loaded[0].Tags, loaded[0].Size), "1 [docker.io/library/app:v1] 10")
			equal(t, loaded[0].ID, must(img.ConfigName())(t).String())
			equal(t, contents(t, s, "app:v1"), "[upper lower]")
		})
	}
}

func TestLoadRefuses(t *testing.T) {
	s := newStore(t)
	good := dockerArchive(t, map[string]v1.Image{"app": imageOf(t, "lower", "upper")})
	must(load(t, s, good, ""))(t)
	before := tree(t, s.dir)

	other := dockerArchive(t, map[string]v1.Image{"app": imageOf(t, "new", "newer")})
	replace := func(part, content string) []byte {
		return rewrite(t, other, func(e entry) []entry {
			if strings.Contains(e.Name, part) {
				e = file(e.Name, content)
			}
			return []entry{e}
		})
	}
	for _, test := range []struct {
		cause string
		data  []byte
		name  string
	}{
		{cause: "it is empty"},
		{cause: "not a `docker save` archive", data: []byte("some text")},
		{cause: "a script", data: []byte("#!/bin/sh\n")},
		{cause: "GOOS=linux", data: []byte("\xcf\xfa\xed\xfe")},
		{cause: "xz", data: []byte("\xfd7zXZ\x00")},
		{cause: "dynamically linked and needs \"/lib", data: must(os.ReadFile("/bin/sh"))(t), name: "sh"},
		{cause: "executable is damaged", data: []byte("\x7fELF")},
		{cause: "cut short", data: other[:600]},
		{cause: "cut short", data: gzipped(t, other)[:300]},
		{cause: "unpack it and load the directory", data: tarOf(t, file("bin/sh", ""))},
		{cause: "holds no image", data: replace("manifest.json", "[]")},
		{cause: `read "manifest.json"`, data: replace("manifest.json", "{")},
		{cause: "may have 4194304", data: replace("manifest.json", strings.Repeat(" ", maxDocument+1))},
		{cause: "is damaged", data: replace("sha256:", "{}")},
		{cause: "its content has the digest", data: replace(".tar.gz", string(tarOf(t, file("forged", ""))))},
		{cause: `lacks "/etc/passwd"`, data: replace("manifest.json", `[{"Config":"/etc/passwd"}]`)},
		{cause: `lacks "manifest.json"`, data: tarOf(t, special(tar.TypeSymlink, "manifest.json", "manifest.json"))},
		{cause: `is for "linux/mips"`, data: dockerArchive(t, map[string]v1.Image{"app": imageFor(t, "mips", layerOf(t, "a"))})},
		{cause: "must have 1 to 128", data: dockerArchive(t, map[string]v1.Image{"app": imageFor(t, runtime.GOARCH, slices.Repeat([]v1.Layer{layerOf(t, "a")}, 129)...)})},
		{cause: "give one with --name", data: ociArchive(t, forTwoPlatforms(t, imageOf(t, "a")), nil)},
		{cause: "can name only one", data: dockerArchive(t, map[string]v1.Image{"one": imageOf(t, "a"), "two": imageOf(t, "b")}), name: "app"},
		{cause: "not an image name", data: other, name: "App"},
		{cause: "has a digest", data: other, name: "app@sha256:" + strings.Repeat("0", 64)},
	} {
		_, err := load(t, s, test.data, test.name)
		refused(t, err, test.cause)
		equal(t, tree(t, s.dir), before)
	}
	equal(t, contents(t, s, "app"), "[upper lower]")
}

// FuzzReadSources checks that any bytes give either an error, or images whose layers can be asked for.
func FuzzReadSources(f *testing.F) {
	f.Add(dockerArchive(f, map[string]v1.Image{"app": imageOf(f, "a")}))
	f.Add(ociArchive(f, forTwoPlatforms(f, imageOf(f, "a")), nil))
	f.Add(must(os.ReadFile("/bin/sh"))(f)[:1024])
	f.Fuzz(func(t *testing.T, data []byte) {
		sources, err := readSources(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), LoadOptions{})
		if err != nil || nameSources(sources, "app") != nil {
			return
		}
		for _, open := range sources[0].layers {
			if layer, err := open(); err == nil {
				must(io.Copy(io.Discard, layer))(t)
			}
		}
		if config, err := parseConfig(sources[0]); err == nil {
			for _, id := range config.RootFS.DiffIDs {
				equal(t, strings.Trim(id.Hex, "0123456789abcdef"), "") // it becomes a directory's name
				equal(t, len(id.Hex), 64)
			}
		}
	})
}
