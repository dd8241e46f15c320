//go:build linux

package e2e_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/proa-run/proa/test/rig"
)

func TestASecretThatAPodUsesIsInNoFile(t *testing.T) {
	const secret, plain = "correct-horse-battery-staple", "plain-for-all-to-see"
	c := newCluster(t).up()
	c.loadWeb("v1")
	c.kubectl("create", "secret", "generic", "s", "--from-literal", "PASSWORD="+secret)
	c.kubectl("create", "configmap", "c", "--from-literal", "k="+plain)
	c.kubectl("run", "user", "--image", "web:v1", "--override-type", "strategic", "--overrides", `{"spec":{"containers":[{"name":"user","envFrom":[{"secretRef":{"name":"s"}}]}]}}`)
	c.kubectl("wait", "pod/user", "--for", "condition=Ready", "--timeout", patience.String())
	processes, err := rig.Descendants()
	must(t, err)
	var environments string
	for pid := range processes {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		environments += string(environment)
	}
	wantText(t, environments, "PASSWORD="+secret)
	search := func() {
		t.Helper()
		secretIn, err := rig.FilesHolding(c.dir, secret)
		must(t, err)
		plainIn, err := rig.FilesHolding(c.dir, plain)
		if must(t, err); len(secretIn) > 0 || len(plainIn) == 0 {
			t.Fatalf("the Secret is in %v, and the ConfigMap in %v", secretIn, plainIn)
		}
	}
	search()
	wantText(t, c.proa("secrets", "rotate-key"), "every Secret (1)")
	search()
}
