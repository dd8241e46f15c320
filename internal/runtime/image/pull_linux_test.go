package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

var anonymous authn.AuthConfig

// A testRegistry is go-containerregistry's, on loopback. A test may answer requests in its place.
type testRegistry struct {
	host      string
	intercept atomic.Value // func(http.ResponseWriter, *http.Request) (answered bool)
}

func startRegistry(t *testing.T) *testRegistry {
	r := &testRegistry{}
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if f, ok := r.intercept.Load().(func(http.ResponseWriter, *http.Request) bool); !ok || !f(w, req) {
			inner.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r
}

func (r *testRegistry) push(t *testing.T, tag string, what remote.Taggable) string {
	ref := r.host + "/" + tag
	check(t, remote.Push(must(name.ParseReference(ref))(t), what))
	return ref
}

func TestPull(t *testing.T) {
	s, r := newStore(t), startRegistry(t)
	zstd := layerOf(t, "zstd", tarball.WithCompression(compression.ZStd), tarball.WithMediaType(types.OCILayerZStd))
	index := forTwoPlatforms(t, imageFor(t, runtime.GOARCH, layerOf(t, "gzip"), zstd))
	ref := r.push(t, "team/app", index)
	byDigest := ref + "@" + must(index.Digest())(t).String()

	img := must(s.Pull(t.Context(), ref, anonymous))(t)
	equal(t, fmt.Sprint(img.Tags, img.Digests, img.Loaded), fmt.Sprintf("[%s:latest] [%s] false", ref, byDigest))
	equal(t, contents(t, s, ref), "[zstd gzip]")

	r.push(t, "team/app", imageOf(t, "gzip", "newer"))
	must(s.Pull(t.Context(), ref, anonymous))(t)
	equal(t, contents(t, s, ref), "[newer gzip]")
	equal(t, must(s.Pull(t.Context(), byDigest, anonymous))(t).ID, img.ID)

	_, err := s.Pull(t.Context(), ref+":absent", anonymous)
	refused(t, err, "MANIFEST_UNKNOWN")
}

func TestPullWithAPassword(t *testing.T) {
	s, r := newStore(t), startRegistry(t)
	ref := r.push(t, "app", imageOf(t, "a"))
	r.intercept.Store(func(w http.ResponseWriter, req *http.Request) bool {
		if user, password, _ := req.BasicAuth(); user == "me" && password == "right" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	must(s.Pull(t.Context(), ref, authn.AuthConfig{Username: "me", Password: "right"}))(t)
	for _, auth := range []authn.AuthConfig{anonymous, {Username: "me", Password: "wrong"}} {
		_, err := s.Pull(t.Context(), ref, auth)
		refused(t, err, "401")
	}
}

func TestPullChecksDigests(t *testing.T) {
	s, r := newStore(t), startRegistry(t)
	layer := layerOf(t, "a")
	img := imageFor(t, runtime.GOARCH, layer)
	ref := r.push(t, "app", img)
	for digest, forged := range map[v1.Hash][]byte{
		must(layer.Digest())(t):   must(io.ReadAll(must(layerOf(t, "b").Compressed())(t)))(t),
		must(img.ConfigName())(t): must(imageOf(t, "b").RawConfigFile())(t),
		must(img.Digest())(t):     must(imageOf(t, "b").RawManifest())(t),
	} {
		r.intercept.Store(func(w http.ResponseWriter, req *http.Request) bool {
			if !strings.HasSuffix(req.URL.Path, digest.Hex) {
				return false
			}
			_, _ = w.Write(forged)
			return true
		})
		_, err := s.Pull(t.Context(), ref+"@"+must(img.Digest())(t).String(), anonymous)
		refused(t, err, digest.Hex)
		equal(t, tree(t, s.dir), "")
	}
}

func TestALayerIsFetchedOnce(t *testing.T) {
	s, r := newStore(t), startRegistry(t)
	refs := []string{r.push(t, "one", imageOf(t, "base", "1")), r.push(t, "two", imageOf(t, "base", "2"))}
	base := must(layerOf(t, "base").Digest())(t).Hex
	var fetches atomic.Int32
	r.intercept.Store(func(_ http.ResponseWriter, req *http.Request) bool {
		if strings.HasSuffix(req.URL.Path, base) {
			fetches.Add(1)
		}
		return false
	})
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			if _, err := s.Pull(t.Context(), refs[i%2], anonymous); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	equal(t, fetches.Load(), 1)
}

func TestALoadedNameIsNeverPulled(t *testing.T) {
	s, r := newStore(t), startRegistry(t)
	ref := r.push(t, "app", imageOf(t, "remote"))
	must(load(t, s, dockerArchive(t, map[string]v1.Image{ref: imageOf(t, "local")}), ""))(t)
	equal(t, must(s.Pull(t.Context(), ref, anonymous))(t).Loaded, true)
	equal(t, contents(t, s, ref), "[local]")
}

type reached struct{}

func (reached) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("reached") }

func TestPlainHTTPOnlyOnLoopback(t *testing.T) {
	for url, want := range map[string]string{
		"http://127.0.0.2:5000": "reached", "http://[::1]:5000": "reached", "http://localhost": "reached", "https://192.0.2.1": "reached",
		"http://192.0.2.1": "must serve HTTPS", "http://localhost.example": "must serve HTTPS",
	} {
		_, err := encryptedOnly{reached{}}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)) //nolint:bodyclose // there is none
		refused(t, err, want)
	}
}

func TestAPullLastsAsLongAsItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fs flights
		var pulls atomic.Int32
		call := func(auth authn.AuthConfig) (leave func()) {
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				_, _ = fs.do(ctx, pullKey{"app", auth}, func(ctx context.Context) (Image, error) {
					pulls.Add(1)
					defer pulls.Add(-1)
					<-ctx.Done()
					return Image{}, ctx.Err()
				})
			}()
			synctest.Wait()
			return cancel
		}
		first, second, stranger := call(anonymous), call(anonymous), call(authn.AuthConfig{Username: "other"})
		equal(t, pulls.Load(), 2)
		for i, leave := range []func(){first, second, stranger} {
			leave()
			synctest.Wait()
			equal(t, int(pulls.Load()), 2-i)
		}
	})
}
