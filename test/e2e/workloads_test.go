//go:build linux

package e2e_test

import (
	"strings"
	"testing"

	"github.com/proa-run/proa/test/rig"
)

func TestEachKindOfWorkloadRunsContainers(t *testing.T) {
	c := newCluster(t).up()
	must(t, rig.BuildStatic("./testdata/task", program("task")))
	c.proa("image", "load", "--name", "task:v1", program("task"))
	c.loadWeb("v1")
	c.loadWeb("v2")
	c.kubectl("apply", "-f", "testdata/workloads.yaml")

	// answers asks every pod of an application, once its rollout is over.
	answers := func(workload, app string) (all string) {
		c.kubectl("rollout", "status", workload, "--timeout", patience.String())
		for ip := range strings.FieldsSeq(c.kubectl("get", "pods", "-l", "app="+app, "-o", "jsonpath={.items[*].status.podIP}")) {
			answer, err := rig.Get("http://" + ip + ":8080")
			must(t, err)
			all += answer + "\n"
		}
		return all
	}
	wantText(t, answers("statefulset/db", "db"), "v1 from db-0", "v1 from db-1")
	wantText(t, answers("daemonset/agent", "agent"), "v1 from agent-")
	c.kubectl("set", "image", "statefulset/db", "daemonset/agent", "main=web:v2")
	wantText(t, answers("statefulset/db", "db"), "v2 from db-0", "v2 from db-1")
	wantText(t, answers("daemonset/agent", "agent"), "v2 from agent-")

	// Index 1 exits with the code that the failure policy makes final.
	eventually(t, "FailedIndexes done=0,2 lost=1 failed=1", func() string {
		return c.get("job/work", `{.status.conditions[?(@.type=="Failed")].reason} done={.status.completedIndexes} lost={.status.failedIndexes} failed={.status.failed}`)
	})
	wantText(t, c.kubectl("logs", "-l", "job-name=work"), `task "0" on work-0`, `task "1" on work-1`, `task "2" on work-2`)

	eventually(t, "succeeded at 2", func() string { return c.get("cronjob/tick", "succeeded at {.status.lastSuccessfulTime}") })
	c.kubectl("patch", "cronjob/tick", "-p", `{"spec": {"suspend": true}}`)
	eventually(t, `task "" on tick-`, func() string {
		return c.kubectl("logs", c.kubectl("get", "pods", "-l", "app=tick", "-o", "jsonpath={.items[0].metadata.name}"))
	})
}
