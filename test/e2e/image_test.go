//go:build linux

package e2e_test

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// webImage returns the web server as an image whose layer starts with the given empty entries.
func webImage(t *testing.T, entries ...tar.Header) v1.Image {
	t.Helper()
	web := readFile(t, program("v1/web"))
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, entry := range append(entries, tar.Header{Name: "web", Mode: 0o755, Size: int64(len(web))}) {
		must(t, archive.WriteHeader(&entry))
	}
	_, err := io.WriteString(archive, web)
	must(t, err)
	must(t, archive.Close())
	image, err := mutate.AppendLayers(empty.Image, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
	must(t, err)
	image, err = mutate.Config(image, v1.Config{Entrypoint: []string{"/web"}})
	must(t, err)
	return image
}

func TestAPodWaitsUntilItsImageCanBePulled(t *testing.T) {
	c := newCluster(t).up()
	var asked atomic.Int32
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/manifests/") {
			asked.Add(1)
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	name := server.Listener.Addr().String() + "/web:v1"

	c.kubectl("run", "pulled", "--image="+name)
	eventually(t, "Pending ImagePullBackOff", func() string {
		return c.get("pod/pulled", "{.status.phase} {.status.containerStatuses[*].state.waiting.reason}")
	})
	wantText(t, c.kubectl("describe", "pod", "pulled"), name, "NAME_UNKNOWN")
	if n := asked.Load(); n < 1 || n > 8 {
		t.Errorf("the registry was asked %d times; want a few, with backoff", n)
	}

	must(t, crane.Push(webImage(t), name))
	eventually(t, "Running", func() string { return c.get("pod/pulled", "{.status.phase}") })
	eventually(t, "web v1 serves", func() string { return c.kubectl("logs", "pulled") })
	wantText(t, c.proa("image", "ls"), server.Listener.Addr().String()+"/web")
}

func TestNoArchiveEntryLandsOutsideItsImage(t *testing.T) {
	c := newCluster(t).up()
	escaped := filepath.Join(c.home, "escaped")
	for name, entries := range map[string][]tar.Header{
		"sound":    nil,
		"dots":     {{Name: strings.Repeat("../", 20) + escaped}},
		"absolute": {{Name: escaped}},
		"symlink":  {{Name: "out", Typeflag: tar.TypeSymlink, Linkname: c.home}, {Name: "out/escaped"}},
	} {
		archive := filepath.Join(c.home, name+".tar")
		must(t, crane.Save(webImage(t, entries...), name+":1", archive))
		// Refusing such an archive is as right as confining it.
		if load := start(t, c.proaCommand("image", "load", archive)); load.wait() == 0 || name == "sound" {
			c.kubectl("run", name, "--image="+name+":1")
			eventually(t, "Running", func() string { return c.get("pod/"+name, "{.status.phase}") })
		}
		wantGone(t, escaped)
	}
}
