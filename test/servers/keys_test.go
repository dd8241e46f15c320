package servers

import (
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/fleet"
	api "github.com/proa-run/proa/internal/servers"
	"github.com/proa-run/proa/internal/tunnel"
	"github.com/proa-run/proa/test/ask"
	"github.com/proa-run/proa/test/rig"
)

func TestTheKeyIsRotatedWhileAServerIsDown(t *testing.T) {
	t.Parallel()
	a, b, c := three(t, cluster.Config{})
	key := func(s server) string { return string(must(os.ReadFile(s.Dir().Join("keys", "secrets.key")))) }
	first := key(c)
	for i := range 30 {
		c.Post(core+"secrets", secret(fmt.Sprint("before-", i))).Is(201)
	}
	c.stop()
	var writers sync.WaitGroup
	for i := range 30 {
		writers.Go(func() { b.write(core+"secrets", secret(fmt.Sprint("during-", i))) })
	}
	a.Post(cluster.RotationPath, "").Is(200)
	writers.Wait()
	b.Post(cluster.RotationPath, "").Is(200).Has("secrets", "60")

	t.Log("the server that made the last key is away when the third returns")
	b.stop()
	c = c.again()
	if got := c.Get(core + "secrets").Is(200).Field("items.#.data.k"); strings.Count(got, "aHVzaA==") != 60 {
		t.Errorf("it reads %s", got)
	}
	c.write(core+"secrets", secret("after"))
	b = b.again()
	b.Get(core + "secrets/after").Is(200)
	if key(a) == first || key(a) != key(b) || key(a) != key(c) || len(strings.Fields(key(a))) != 1 {
		t.Errorf("the keys are %q, %q and %q", key(a), key(b), key(c))
	}
	raw := must(hex.DecodeString(strings.TrimSpace(key(a))))
	for _, form := range []string{string(raw), strings.TrimSpace(key(a))} {
		if found := must(rig.FilesHolding(a.Dir().Join("etcd"), form)); len(found) > 0 {
			t.Errorf("the key is in %v", found)
		}
	}
}

// joinAsNode returns the credentials that an agent gets.
func joinAsNode(s server, name string) *rest.Config {
	id := fleet.Identity{Server: s.REST.Host, Name: name}
	link := must(fleet.NewLink(id, s.token("agent")))
	defer link.Close()
	must(0, link.Join(s.Context(), &id, nil, func() error { return nil }))
	config := s.RESTConfig()
	config.CertData, config.KeyData = id.Certificate, id.Key
	return config
}

// connect opens a node's connection, over which it says one thing.
func connect(t *testing.T, config *rest.Config, says string) error {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	conn, err := tunnel.Open(t.Context(), must(rest.TransportFor(config)), config.Host+fleet.TunnelPath)
	if err == nil {
		go tunnel.Serve(t.Context(), conn, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"says": %q}`, says) })) //nolint:errcheck // It ends with the test.
	}
	return err
}

func TestOnlyAServerReachesWhatServersShare(t *testing.T) {
	t.Parallel()
	a := start(t, cluster.Config{Disable: []string{"ingress"}})
	b := start(t, a.joining(cluster.Config{Disable: []string{"ingress"}}))
	a.Post("/apis/rbac.authorization.k8s.io/v1/clusterroles", `{metadata: {name: paths}, rules: [{nonResourceURLs: ["*"], verbs: ["*"]}]}`).Is(201)
	a.Post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		"{metadata: {name: paths}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paths}, subjects: [{kind: Group, name: anywhere}]}").Is(201)
	former := joinAsNode(a, "victim")
	a.Do("DELETE", "/api/v1/nodes/victim", "").Is(200)
	must(0, connect(t, joinAsNode(a, "victim"), "victim"))
	b.eventually("/api/v1/nodes/victim/proxy/", "says", "victim")

	agents := a.token("agent")
	_, bare, _ := fleet.ParseToken(agents)
	peer := a.Server().Place().Peer
	reachPeer := func(certificates ...tls.Certificate) error {
		transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &append(certificates, tls.Certificate{})[0], nil
			},
		}}
		_, err := tunnel.Remote{Transport: transport, Base: "https://" + peer.String()}.Call(t.Context(), "GET", "/proa/keys", nil)
		return err
	}
	own := b.Dir().Join("keys", "peer.pem")
	must(0, reachPeer(must(tls.LoadX509KeyPair(own, own))))
	for who, config := range map[string]*rest.Config{
		"an agent's token":                 bearer(a, bare).REST,
		"a node":                           joinAsNode(a, "other"),
		"the node that once had the name":  former,
		"a user":                           must(a.UserConfig("user")),
		"a user who may call any path":     must(a.UserConfig("user", "anywhere")),
		"a user in the group of the token": must(a.UserConfig("user", "proa:joining-servers")),
		"a user who is named as the node":  must(a.UserConfig("system:node:victim", "system:nodes", auth.Agents)),
	} {
		t.Run(who, func(t *testing.T) {
			them := ask.New(t, config)
			them.Post(api.JoinPath, strconv.Quote(bare)).Is(403)
			them.Post(fleet.TokensPath, `{"life": 1000000000000, "role": "server"}`).Is(403)
			them.Post(cluster.SnapshotPath, "").Is(403)
			them.Do("DELETE", members+"/"+b.name(), "").Is(403)
			certificate, _ := tls.X509KeyPair(config.CertData, config.KeyData)
			if err := reachPeer(certificate); err == nil || errors.As(err, new(*tunnel.Refused)) {
				t.Errorf("the peer port answers with %v", err)
			}
			_ = connect(t, config, "impostor") // a node gets its own
			for _, s := range []server{a, b} {
				s.Get("/api/v1/nodes/victim/proxy/").Has("says", "victim")
			}
		})
	}
	t.Log("nor does the administrator get the keys as a server would, without a token")
	a.Post(api.JoinPath, `""`).Is(403)
	if admin := a.RESTConfig(); reachPeer(must(tls.X509KeyPair(admin.CertData, admin.KeyData))) == nil {
		t.Error("the peer port takes the cluster's CA")
	}
}
