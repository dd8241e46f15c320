package servers

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/election"
	"github.com/proa-run/proa/internal/fleet"
	api "github.com/proa-run/proa/internal/servers"
	"github.com/proa-run/proa/internal/store/etcd"
	"github.com/proa-run/proa/test/ask"
)

const members = api.MembersPath

func TestAServerGrowsIntoThreeAndShrinksAgain(t *testing.T) {
	t.Parallel()
	a := start(t, cluster.Config{Simulate: 2})
	a.deploys("early")
	b := start(t, a.joining(cluster.Config{Simulate: 2}))
	c := start(t, b.joining(cluster.Config{Simulate: 2}))
	c.Get(members).Has("#.role", `["voter","voter","voter"]`, "#.ready", "[true,true,true]", "#(leader==true).name", a.name())
	c.eventually("/api/v1/nodes", "items.#", "6")
	if addresses := c.Get("/api/v1/nodes").Field(`items.#.status.addresses.#(type=="InternalIP").address`); sets.New(strings.Split(strings.Trim(addresses, "[]"), ",")...).Len() != 6 {
		t.Errorf("the nodes have the addresses %s", addresses)
	}
	c.Get(core+"pods/"+c.Get(core+"pods").Field("items.0.metadata.name")+"/log").Is(200, "simulated")

	t.Log("a clean stop hands the Lease over")
	a.Get(leader).Has("spec.holderIdentity", a.name(), "spec.leaseDurationSeconds", "15")
	a.stop()
	if holder := election.Leader(a.Server().Store); holder == a.name() {
		t.Error("the Lease was not released")
	}
	b.deploys("late")
	a = a.again()
	a.Get(leader).Has("spec.leaseTransitions", "1")

	t.Log("a server that is removed stops, and stays out")
	c.Do("DELETE", members+"/nobody", "").Is(404, "member ls")
	c.Do("DELETE", members+"/"+must(os.Hostname()), "").Is(400, "3 servers run on")
	c.Do("DELETE", members+"/"+c.name(), "").Is(200)
	holds(t, c.Wait(t.Context()), "has been removed")
	c.stop()
	holds(t, refusal(t, c.config), "has been removed")
	a.Do("DELETE", members+"/"+b.name(), "").Is(200)
	b.stop()
	a.Do("DELETE", members+"/"+a.name(), "").Is(400, "last server")
	for _, gone := range []server{b, c} {
		for _, node := range gone.SimulatedNodes() {
			a.Do("DELETE", "/api/v1/nodes/"+node, "").Is(200)
		}
	}
	a.deploys("alone")
	a.stop()
	a.again().Get(members).Has("#.name", `["`+a.name()+`"]`)
}

func TestWhatOneServerHasAcknowledgedHoldsAtTheNext(t *testing.T) {
	t.Parallel()
	a, b, c := three(t, cluster.Config{Disable: []string{"ServiceAccount"}})
	for i := range 30 {
		a, b, c = b, c, a
		ns := fmt.Sprint("n", i)
		a.Post("/api/v1/namespaces", "{metadata: {name: "+ns+"}}").Is(201)
		b.Post("/api/v1/namespaces/"+ns+"/serviceaccounts", "{metadata: {name: s}}").Is(201)
		token := c.Post("/api/v1/namespaces/"+ns+"/serviceaccounts/s/token", "{}").Is(201).Field("status.token")
		b.Post("/apis/rbac.authorization.k8s.io/v1/namespaces/"+ns+"/rolebindings",
			"{metadata: {name: r}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: s}]}").Is(201)
		bearer(a, token).Get("/api/v1/namespaces/" + ns + "/pods").Is(200)
		a.Post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{metadata: {name: things.%s.test}, spec: {group: %[1]s.test, scope: Cluster,
  names: {plural: things, kind: Thing}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, ns)).Is(201)
		c.Get("/apis/" + ns + ".test/v1").Is(200)
		b.Get("/apis/" + ns + ".test/v1/things").Is(200)
	}
}

func bearer(s server, token string) ask.Client {
	config := rest.AnonymousClientConfig(s.RESTConfig())
	config.BearerToken = token
	return ask.New(s.T, config)
}

func TestAJoinThatFailsCostsNothingAndSaysWhy(t *testing.T) {
	t.Parallel()
	a, other := start(t, cluster.Config{}), start(t, cluster.Config{})
	other.stop()
	expired := a.Post(fleet.TokensPath, `{"life": 1, "role": "server"}`).Is(200).Field("token")
	for want, config := range map[string]cluster.Config{
		"needs --token":              {Join: a.REST.Host},
		"needs --join":               {Token: "x"},
		"is not whole":               {Join: a.REST.Host, Token: "proa1.x"},
		"wrong or has expired":       {Join: a.REST.Host, Token: expired},
		"is not a server's":          {Join: a.REST.Host, Token: a.token("agent")},
		"holds another cluster":      a.joining(cluster.Config{DataDir: other.config.DataDir}),
		"which cannot change":        a.joining(cluster.Config{PodCIDR: netip.MustParsePrefix("10.7.0.0/16")}),
		"leave --etcd-endpoints out": a.joining(cluster.Config{Etcd: etcd.Endpoints{URLs: []string{"http://127.0.0.1:1"}}}),
	} {
		holds(t, refusal(t, config), want)
	}
	a.Post(fleet.TokensPath, `{"life": 1, "role": "king"}`).Is(400, "no role")

	t.Log("one that fails as a learner")
	mistaken := a.joining(cluster.Config{DataDir: t.TempDir(), Disable: []string{"schedular"}})
	holds(t, refusal(t, mistaken), "cannot disable")
	a.Get(members).Has("#.role", `["voter","learner"]`)
	a.Post(core+"secrets", secret("meanwhile")).Is(201)

	t.Log("one that fails after it has got its vote")
	b := start(t, a.joining(cluster.Config{}))
	must(0, b.Retreat())
	b.stop()
	a.eventually(members, "#.role", `["voter"]`)
	a.write(core+"secrets", secret("after"))

	t.Log("both can try again, and need no token")
	for _, config := range []cluster.Config{b.config, mistaken} {
		start(t, cluster.Config{DataDir: config.DataDir}).Get(core+"secrets").Has("items.#", "2")
	}
	a.eventually(members, "#.role", `["voter","voter","voter"]`)
}

func TestTwoServersJoinAtOnce(t *testing.T) {
	t.Parallel()
	a := start(t, cluster.Config{})
	var joins sync.WaitGroup
	for range 2 {
		config := a.joining(cluster.Config{})
		joins.Go(func() { start(t, config) })
	}
	joins.Wait()
	a.eventually(members, "#.role", `["voter","voter","voter"]`)
}

func TestTheLeaseIsRenewedAndComesBack(t *testing.T) {
	t.Parallel()
	a := start(t, cluster.Config{Simulate: 1})
	renewed := a.Get(leader).Has("spec.holderIdentity", a.name()).Field("spec.renewTime")
	clustertest.Eventually(t, "a renewal", func() bool { return a.Get(leader).Field("spec.renewTime") > renewed })
	a.Do("DELETE", leader, "").Is(200)
	a.eventually(leader, "spec.holderIdentity", a.name())
	a.deploys("d")
}
