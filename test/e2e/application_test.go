//go:build linux

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/proa-run/proa/test/rig"
)

func TestKubectlRunsAnApplication(t *testing.T) {
	c := newCluster(t).up()
	watch := start(t, c.kubectlCommand("get", "pods", "-w"))
	url := c.deployWeb()
	eventually(t, "1/1", watch.output)

	pod := c.get("pods", "{.items[0].metadata.name}")
	ip := c.get("pod/"+pod, "{.status.podIP}")
	wantText(t, c.kubectl("describe", "pod", pod), "Running", ip, "web:v1", "Scheduled", "Started")
	wantText(t, c.kubectl("describe", "deployment", "web"), "3 available", "ScalingReplicaSet")
	wantText(t, c.kubectl("describe", "service", "web"), ip+":8080")

	logs := start(t, c.kubectlCommand("logs", "-f", pod))
	eventually(t, "web v1 serves", logs.output)
	answer, err := rig.Get("http://" + ip + ":8080/followed")
	must(t, err)
	wantText(t, answer, "v1 from "+pod)
	eventually(t, `GET "/followed"`, logs.output)

	c.kubectl("scale", "deployment/web", "--replicas=4")
	c.awaitRollout()
	c.awaitAnswers("v1", 4)

	c.loadWeb("v2")
	wantNoFailure(t, url, func() {
		c.kubectl("set", "image", "deployment/web", "web=web:v2")
		c.awaitRollout()
		c.awaitAnswers("v2", 4)
		if code := logs.wait(); code != 0 {
			t.Errorf("logs -f exited with %d when its container ended:\n%s", code, logs.output())
		}
	})
	eventually(t, "Terminating", watch.output)

	c.kubectl("delete", "deployment", "web")
	eventually(t, "No resources found", func() string { return c.kubectl("get", "replicasets,pods") })
	eventually(t, "connection refused", func() string { return fmt.Sprint(rig.Get(url)) })
	eventually(t, "0 pod links", func() string {
		return fmt.Sprint(strings.Count(strings.Join(footprint(t), "\n"), "link p"+c.id()), " pod links")
	})
}

func TestAContainerThatFailsStartsAgain(t *testing.T) {
	c := newCluster(t).up()
	c.proa("image", "load", "--name", "probe:1", program("probe"))
	c.kubectl("run", "failing", "--image=probe:1", "--", "127.0.0.1:1")
	eventually(t, "1 1 CrashLoopBackOff", func() string {
		return c.get("pod/failing", "{range .status.containerStatuses[*]}{.restartCount} {.lastState.terminated.exitCode} {.state.waiting.reason}{end}")
	})
	wantText(t, c.kubectl("logs", "failing"), "connection refused")
}
