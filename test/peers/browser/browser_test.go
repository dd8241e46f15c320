//go:build peers && linux

// Package browser_test drives the dashboard in Chromium, against real clusters in a network namespace.
// The steps are in internal/dashboard/web/test. PROA_SCREENSHOTS names a folder for pictures.
package browser_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/test/rig"
)

const web = "../../../internal/dashboard/web"

func TestMain(m *testing.M) {
	if !isolate.Inside() && os.Geteuid() == 0 {
		if _, err := exec.LookPath("chromium"); err != nil {
			install("apt-get", "update", "-q")
			install("apt-get", "install", "-yq", "--no-install-recommends", "chromium")
		}
		install("npm", "ci", "--prefix", web)
	}
	isolate.Main(m)
}

func install(program string, args ...string) {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		log.Fatalf("%s: %v: %s", program, err, output)
	}
}

type cluster struct {
	*testing.T
	program string
	env     []string
}

func newCluster(t *testing.T) cluster {
	isolate.Require(t)
	program, _ := filepath.Abs("../../../bin/proa")
	dir, err := os.MkdirTemp("", "proa-")
	nettest.Must(t, err)
	chromium, _ := exec.LookPath("chromium")
	c := cluster{t, program, append(os.Environ(), "KUBECONFIG=", "KUBECACHEDIR="+t.TempDir(), "PROA_DATA_DIR="+dir, "PROA="+program, "CHROMIUM="+chromium)}
	t.Cleanup(func() { c.run(c.command(program, "reset", "--yes")) })
	return c
}

func (c cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = c.env
	return cmd
}

func (c cluster) run(cmd *exec.Cmd) string {
	c.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		c.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return string(output)
}

func (c cluster) proa(line string) string {
	return c.run(c.command(c.program, strings.Fields(line)...))
}

func (c cluster) drive(file string) {
	node := c.command("node", "--test", "--test-timeout=180000", "--test-reporter=spec", "test/"+file)
	node.Dir = web
	c.Log("\n" + c.run(node))
}

func TestOnRealNodes(t *testing.T) {
	c, scratch := newCluster(t), t.TempDir()
	nettest.Must(t, errors.Join(rig.BuildActor(scratch+"/actor"), rig.SaveActor(scratch+"/actor", scratch+"/actor.tar")))
	c.proa("up --detach --nodes 3 --node-name worker")
	c.proa("image load " + scratch + "/actor.tar")
	c.proa("kubectl apply -f testdata/shop.yaml")
	c.proa("kubectl apply -f testdata/objects.yaml")
	c.drive("shop.js")
}

func TestWithTenThousandPods(t *testing.T) {
	c := newCluster(t)
	server := c.command(c.program, "server", "--simulate", "1000")
	nettest.Must(t, server.Start())
	go func() { _ = server.Wait() }() // the reset ends it
	clustertest.Eventually(t, "the server is ready", func() bool { return c.command(c.program, "kubectl", "get", "--raw", "/readyz").Run() == nil })
	var manifest strings.Builder
	for i := range 100 {
		simulate := map[int]string{7: `simulate.proa.run/exit-code: "3"`, 8: "simulate.proa.run/waiting: ImagePullBackOff"}[i]
		fmt.Fprintf(&manifest, `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-%d}, spec: {replicas: 100, selector: {matchLabels: {app: app-%[1]d}}, template: {
  metadata: {labels: {app: app-%[1]d}, annotations: {%s}}, spec: {containers: [{name: main, image: app, resources: {requests: {cpu: %d}}}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: app-%[1]d}, spec: {selector: {app: app-%[1]d}, ports: [{port: 80}]}}
`, i, simulate, map[bool]int{false: 1, true: 40}[i == 9])
	}
	create := c.command(c.program, "kubectl", "create", "--validate=false", "-f", "-")
	create.Stdin = strings.NewReader(manifest.String())
	c.run(create)
	for deadline := time.Now().Add(5 * time.Minute); strings.Count(c.proa("kubectl get deployments"), "100/100") < 97; time.Sleep(2 * time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("the pods do not come to run")
		}
	}
	time.Sleep(10 * time.Second) // for their Events, which would be timed too
	for question, words := range map[string]string{"why": "3 causes of trouble", "why deployment/app-9": "needs 40 CPU", "why service/app-7": "exit code 3", "why deployment/app-1": "Scores now"} {
		var times []time.Duration
		for range 3 {
			began := time.Now()
			if answer := c.proa(question); !strings.Contains(answer, words) {
				t.Errorf("proa %s:\n%s", question, answer)
			}
			times = append(times, time.Since(began).Round(time.Millisecond))
		}
		t.Logf("proa %s takes %v", question, times)
	}
	c.drive("large.js")
}
