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

	sh.step("Start a cluster")
	sh.proa("up --detach")
	id := clusterID(sh)

	sh.step("Build a small web server into an image")
	buildImage(sh, "v1")

	deploy(sh)
	url := "http://" + sh.ask("kubectl get service web -o jsonpath={.spec.clusterIP}")

	sh.step("Ask the Service until each replica has answered")
	askEachReplica(sh, url, "v1")

	sh.step("Roll out a second version, under constant requests")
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
	sh.say("Without root, this demo runs on a simulated node: the API, the scheduler and the controllers")
	sh.say("are real, but no container runs and nothing answers requests. Run it as root for those.")

	sh.step("Start a cluster")
	sh.proa("up --detach --listen 127.0.0.1:0")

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
	sh.step("Deploy three replicas and a Service")
	sh.proa("kubectl apply -f web.yaml")
	sh.proa("kubectl wait deployment/web --for=condition=Available --timeout=2m")
	sh.proa("kubectl get pods -o wide")
	sh.proa("kubectl get service web")
}

func rollOut(sh *shell) {
	old := sh.ask("kubectl get pods -o jsonpath={.items[0].metadata.labels.pod-template-hash}")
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
