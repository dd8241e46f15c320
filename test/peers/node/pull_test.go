//go:build linux

package node

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/proa-run/proa/test/rig"
)

// registry serves images on loopback: openly, or over TLS and to a password.
func (c *cluster) registry(private bool) *httptest.Server {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); private && password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	if private {
		server.StartTLS()
	} else {
		server.Start()
	}
	c.Cleanup(server.Close)
	return server
}

var login = &authn.Basic{Username: "reader", Password: "open: sesame"}

// pullWithSecret runs a pod whose image needs a password, which comes only once the pull has failed.
func (c *cluster) pullWithSecret(host, spec string) pod {
	p := c.run("private", spec+"\nimagePullSecrets: [{name: login}]")
	c.await("…Failed: …401…", func() string { return strings.ReplaceAll(p.events(), "UNAUTHORIZED", "401") })
	c.want("secret/login created", c.kubectl("create", "secret", "docker-registry", "login", "--docker-server", host, "--docker-username", login.Username, "--docker-password", login.Password))
	return p
}

func TestPullingThroughAMirrorAndFromAPrivateRegistry(t *testing.T) {
	c := newCluster(t)
	mirror, private := c.registry(false), c.registry(true)
	host := private.Listener.Addr().String()
	c.check(crane.Push(must(rig.Actor(programs+"/actor", "say mirrored")), mirror.Listener.Addr().String()+"/library/short:latest"))
	c.check(crane.Push(must(rig.Actor(programs+"/actor", "say private")), host+"/actor:1", crane.WithAuth(login), crane.WithTransport(private.Client().Transport)))
	authority := c.writeFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})))
	c.up("--registry-mirror", "docker.io="+mirror.URL, "--registry-ca", authority)
	c.run("short", `containers: [{image: short}]`).prints("mirrored")
	c.pullWithSecret(host, fmt.Sprintf(`containers: [{image: "%s/actor:1"}]`, host)).prints("private")
}
