//go:build linux

package node

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/proa-run/proa/test/rig"
)

func TestANodeAsItsFlagsSay(t *testing.T) {
	c := newCluster(t)
	c.writeFile("seccomp/own.json", "\ufeff"+`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["unshare"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28}]}`)
	c.up("--node-label", "disk=fast,zone=a", "--node-taint", "own=yes:PreferNoSchedule", "--system-reserved", "cpu=250m", "--max-pods", "7", "--seccomp-profiles", c.home+"/seccomp")
	c.want(fmt.Sprintf(`["fast","a","linux",%q]`, runtime.GOARCH), c.nodeField(`metadata.labels.[disk,zone,kubernetes\.io/os,kubernetes\.io/arch]`))
	c.want(c.nodeField("metadata.name"), c.nodeField(`metadata.labels.kubernetes\.io/hostname`))
	c.want("PreferNoSchedule", c.nodeField(`spec.taints.#(key=="own").effect`))
	c.want(fmt.Sprintf(`["%dm","7"]`, runtime.NumCPU()*1000-250), c.nodeField("status.allocatable.[cpu,pods]"))
	c.await("…"+rig.ActorImage+"…", func() string { return c.nodeField("status.images") })
	c.run("own", `{securityContext: {seccompProfile: {type: Localhost, localhostProfile: own.json}}, containers: [{args: [unshare]}]}`).prints("unshare: no space left on device")
}

func TestUsageFeedsTopAndAnAutoscaler(t *testing.T) {
	c := newCluster(t).up()
	c.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: busy}, spec: {selector: {matchLabels: {app: busy}}, template: {metadata: {labels: {app: busy}},
  spec: {containers: [{name: main, image: "example.test/actor:1", args: [eat 50, burn, wait], resources: {requests: {cpu: 10m}, limits: {cpu: 200m}}}]}}}}`)
	c.await("true", func() string {
		var cpu, memory int
		top := c.kubectl("top", "pods", "--no-headers")
		if _, _ = fmt.Sscanf(top, "%s %dm %dMi", new(string), &cpu, &memory); cpu < 20 || cpu > 250 || memory < 50 || memory > 70 {
			return top
		}
		return "true"
	})
	node := c.nodeField("metadata.name")
	c.want(node+" …m …% …Mi …%", c.kubectl("top", "nodes", "--no-headers"))
	c.want(`…container_memory_working_set_bytes{container="main",namespace="default",pod="busy-…`, c.raw("/api/v1/nodes/"+node+"/proxy/metrics/resource"))
	c.want("main", gjson.Get(c.raw("/api/v1/nodes/"+node+"/proxy/stats/summary"), "pods.0.containers.#(memory.workingSetBytes>50000000).name").String())
	c.want("…autoscaled", c.kubectl("autoscale", "deployment", "busy", "--max=2", "--cpu=5m"))
	c.await("2", func() string { return c.kubectl("get", "deployment", "busy", "-o=jsonpath={.status.readyReplicas}") })
}

func TestStaticPods(t *testing.T) {
	c := newCluster(t)
	manifest := func(word string) string {
		return "\ufeff# mine\r\n---\r\n{apiVersion: v1, kind: Pod, metadata: {name: own},\r\n spec: {containers: [{name: main, image: 'example.test/actor:1', args: [say " + word + ", wait]}]}}\r\n"
	}
	file := c.writeFile("static/own.yaml", manifest("first"))
	c.up("--static-pods", c.home+"/static")
	p := pod{c, "own-" + c.nodeField("metadata.name")}.ready()
	p.prints("first")
	container, mirror := p.field("status.containerStatuses.0.containerID"), p.field("metadata.uid")
	c.want("own-…", p.act("hostname"))

	// Neither the loss of its mirror nor a mistake in its file stops it.
	p.delete()
	c.writeFile("static/own.yaml", "spec: [")
	c.await("…InvalidStaticPod…own.yaml…", func() string { return c.kubectl("events", "-A") })
	c.await("false "+container, func() string {
		return fmt.Sprint(p.field("metadata.uid") == mirror, " ", p.field("status.containerStatuses.0.containerID"))
	})

	c.writeFile("static/own.yaml", manifest("second"))
	p.prints("second")
	c.check(os.Remove(file))
	p.reaches("gone")
}
