//go:build linux

package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/google/go-cmp/cmp"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/test/rig"
)

const replicas = 3

func realNode(sh *shell) {
	sh.say("This demo runs real containers, in a private network namespace and a temporary directory.")
	before := footprint(sh)

	sh.step("Start a cluster of three nodes")
	sh.proa("up --detach --nodes 3")
	sh.proa("kubectl get nodes -o wide")
	id := clusterID(sh)

	sh.step("Build a small web server into an image")
	buildImage(sh, "v1")

	deploy(sh)
	sh.ask("kubectl wait ingress/front --for=jsonpath={.status.loadBalancer.ingress[0].ip}")
	const url = "http://127.0.0.1"

	sh.step("Ask the Ingress until each replica of the back tier has answered")
	askEachReplica(sh, url, "v1")

	sh.step("Roll out a second version of the back tier, under constant requests")
	buildImage(sh, "v2")
	rollOutUnderLoad(sh, url)
	askEachReplica(sh, url, "v2")

	sh.step("Remove every trace")
	sh.proa("reset --yes")
	if diff := cmp.Diff(before, footprint(sh, id)); diff != "" {
		sh.try(func() error { return fmt.Errorf("the host has changed (-before +after):\n%s", diff) })
	}
	sh.say("\nLinks, routes, rules, mounts, cgroups and processes are as they were before.")
}

func simulatedNode(sh *shell) {
	sh.say("Without root, this demo runs on simulated nodes: the API, the scheduler and the controllers")
	sh.say("are real, but no container runs and nothing answers requests. Run it as root for those.")

	sh.step("Start a cluster of three nodes")
	sh.proa("up --detach --nodes 3 --listen 127.0.0.1:0")

	deploy(sh)

	sh.step("Roll out a second version")
	rollOut(sh)
	sh.proa("kubectl get replicasets -o wide")

	sh.step("Remove every trace")
	sh.proa("reset --yes")
}

func buildImage(sh *shell, version string) {
	sh.say("$ CGO_ENABLED=0 go build -ldflags='-s -X main.version=%s' ./test/demo/web", version)
	sh.try(func() error { return rig.BuildWeb(version, filepath.Join(sh.dir, "web")) })
	sh.proa("image load --name web:" + version + " ./web")
}

func deploy(sh *shell) {
	sh.step("Deploy a front tier behind an Ingress, and a back tier that it finds by name")
	sh.proa("kubectl apply -f web.yaml -f front.yaml")
	sh.proa("kubectl wait deployment/web deployment/front --for=condition=Available --timeout=2m")
	sh.proa("kubectl get pods -o wide")
	sh.proa("kubectl get services,ingress")
}

func rollOut(sh *shell) {
	old := sh.ask("kubectl get pods -l app=web -o jsonpath={.items[0].metadata.labels.pod-template-hash}")
	sh.proa("kubectl set image deployment/web web=web:v2")
	sh.proa("kubectl rollout status deployment/web")
	// The rollout is done while the last old pod still drains, which is when requests are at risk.
	sh.ask("kubectl wait pods --for=delete --timeout=2m -l pod-template-hash=" + old)
}

func rollOutUnderLoad(sh *shell, url string) {
	if sh.err != nil {
		return
	}
	tally := rig.AskDuring(url, func() { rollOut(sh) })
	sh.say("\nMeanwhile v1 answered %d requests and v2 answered %d; %d failed.\n", tally.Count("v1"), tally.Count("v2"), len(tally.Failures))
	if len(tally.Failures) > 0 {
		sh.try(func() error { return tally.Failures[0] })
	}
}

func askEachReplica(sh *shell, url, version string) {
	sh.try(func() error {
		sh.say("GET %s", url)
		tally := rig.Ask(sh.ctx, url, func(t rig.Tally) bool { return len(t.Answers) == replicas || len(t.Failures) > 0 })
		asked := 0
		for _, answer := range slices.Sorted(maps.Keys(tally.Answers)) {
			sh.say("  %2d × %s", tally.Answers[answer], answer)
			asked += tally.Answers[answer]
		}
		if len(tally.Answers) != replicas || tally.Count(version) != asked {
			return fmt.Errorf("want answers from %d pods of %s, and got those above; failures: %v", replicas, version, tally.Failures)
		}
		return nil
	})
}

func clusterID(sh *shell) (id string) {
	sh.try(func() error {
		dir, err := datadir.Inspect(sh.dataDir())
		if err == nil {
			id = dir.ID
		}
		return err
	})
	return id
}

func footprint(sh *shell, clusterIDs ...string) (lines []string) {
	sh.try(func() (err error) {
		lines, err = rig.Footprint(clusterIDs...)
		return err
	})
	return lines
}
