//go:build linux

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
)

const httpRequest = "GET / HTTP/1.0\r\n\r\n"

// probe runs testdata/probe as a pod, and returns what it printed.
func (c *cluster) probe(name string, args ...string) string {
	c.t.Helper()
	c.kubectl(slices.Concat([]string{"run", name, "--image=probe:1", "--restart=Never", "--"}, args)...)
	c.kubectl("wait", "pod/"+name, "--timeout="+patience.String(), "--for=jsonpath={.status.containerStatuses[0].state.terminated.reason}")
	return c.kubectl("logs", name)
}

func TestWhatAPodReaches(t *testing.T) {
	isolate.Require(t)
	nettest.Outside(t).Serve(t, "outside", 80)
	c := newCluster(t).up()
	c.proa("image", "load", "--name", "probe:1", program("probe"))
	service := strings.TrimPrefix(c.deployWeb(), "http://")

	wantText(t, c.probe("service", service+":80", httpRequest), "v1 from web-")
	wantText(t, c.probe("no-such-port", service+":81"), "connection refused")
	wantText(t, c.probe("outside", nettest.OutsideAddr.String()+":80"), "outside "+nettest.HostAddr.String())
	api := c.get("service/kubernetes", "{.spec.clusterIP}")
	wantText(t, c.probe("api", api+":443", httpRequest), "HTTP request to an HTTPS server")
	// The server's certificate must hold for that address too.
	wantText(t, c.kubectl("--server=https://"+api, "get", "--raw=/readyz"), "ok")
	wantText(t, c.get("nodes", "{.items[0].status.addresses}"), nettest.HostAddr.String())
}

func TestResettingOneClusterLeavesAnother(t *testing.T) {
	first := newCluster(t).up()
	firstURL := first.deployWeb()

	second := newCluster(t)
	refuse(t, second.proaCommand("up", "--detach", "--listen", "127.0.0.1:7443"), "10.244.0.0/16", "another proa cluster", "--pod-cidr")
	wantGone(t, second.dir)
	second.up("--listen", "127.0.0.1:7443", "--pod-cidr", "10.245.0.0/16", "--service-cidr", "10.200.0.0/16")
	wantText(t, second.deployWeb(), "http://10.200.")

	wantNoFailure(t, firstURL, second.reset)
	first.kubectl("scale", "deployment/web", "--replicas=4")
	first.awaitAnswers("v1", 4)
}
