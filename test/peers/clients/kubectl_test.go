//go:build peers

package clients_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
)

// deployment returns a manifest. env is the inside of a YAML list.
func deployment(name, image, env string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: web, image: "%s", env: [%s]}]
`, name, image, env)
}

const (
	envNames = "-o=jsonpath={.spec.template.spec.containers[0].env[*].name}"
	replicas = "-o=jsonpath={.spec.replicas}"
)

func TestKubectl(t *testing.T) {
	admin := newUser(t, cluster.Config{Simulate: 1})
	for name, use := range map[string]func(user){
		"apply": clientSideApply, "apply on the server": serverSideApply, "prune": prune, "diff": diff, "edit": edit,
		"patch": patch, "explain": explain, "wait": wait, "api-resources": apiResources,
	} {
		t.Run(name, func(t *testing.T) { use(admin.in(t)) })
	}
}

func clientSideApply(u user) {
	first := u.file(deployment("client", "web:1", "{name: A}, {name: B}"))
	u.prints("deployment.apps/client created", "kubectl apply -f", first)
	u.prints("deployment.apps/client unchanged", "kubectl apply -f", first)
	u.succeeds("kubectl set env deployment/client OTHER=1")
	u.prints("deployment.apps/client configured", "kubectl apply -f", u.file(deployment("client", "web:2", "{name: A}")))
	u.prints("A OTHER", "kubectl get deployment client", envNames)
	u.fails(`unknown field "spec.template.spec.containers[0].env[0].valeu"`, "kubectl apply -f", u.file(deployment("typo", "web:1", "{name: A, valeu: b}")))
}

func serverSideApply(u user) {
	u.succeeds("kubectl apply --server-side -f", u.file(deployment("server", "web:1", "{name: A}, {name: B}")))
	u.succeeds("kubectl scale deployment server --replicas 3")
	second := u.file(deployment("server", "web:1", "{name: A}"))
	u.fails(".spec.replicas", "kubectl apply --server-side -f", second)
	u.succeeds("kubectl apply --server-side --force-conflicts -f", second)
	u.prints("2", "kubectl get deployment server", replicas)
	u.prints("A", "kubectl get deployment server", envNames)

	// What kubectl applied from the client, it can take over on the server without a conflict.
	u.succeeds("kubectl apply -f", u.file(deployment("moved", "web:1", "{name: A}, {name: B}")))
	u.succeeds("kubectl apply --server-side -f", u.file(deployment("moved", "web:2", "{name: A}")))
	u.prints("A", "kubectl get deployment moved", envNames)
}

func prune(u user) {
	configMap := func(name string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", labels: {set: pruned}}}\n"
	}
	u.succeeds("kubectl apply --prune -l set=pruned -f", u.file(configMap("kept")+configMap("dropped")))
	u.mentions("configmap/dropped pruned", "kubectl apply --prune -l set=pruned -f", u.file(configMap("kept")))
	u.prints("configmap/kept", "kubectl get configmaps -l set=pruned -o name")
}

func diff(u user) {
	same := u.file(deployment("diffed", "web:1", "{name: A}"))
	u.succeeds("kubectl apply -f", same)
	u.succeeds("kubectl rollout status deployment/diffed")
	u.prints("", "kubectl diff -f", same)
	u.fails("+        image: web:2", "kubectl diff -f", u.file(deployment("diffed", "web:2", "{name: A}")))
	u.prints("1", "kubectl get deployment diffed -o=jsonpath={.metadata.generation}")
}

func edit(u user) {
	u.succeeds("kubectl create configmap edited --from-literal mode=slow")
	cmd := u.command("kubectl edit configmap edited")
	cmd.Env = append(cmd.Env, "KUBE_EDITOR=sed -i s/slow/fast/")
	if output, err := cmd.CombinedOutput(); err != nil {
		u.t.Fatalf("kubectl edit: %v\n%s", err, output)
	}
	u.prints("fast", "kubectl get configmap edited -o=jsonpath={.data.mode}")
}

func patch(u user) {
	u.succeeds("kubectl create -f", u.file(deployment("patched", "web:1", "{name: A}")))
	const command = "kubectl patch deployment patched"
	u.prints("B A", command, envNames, `--patch={"spec":{"template":{"spec":{"containers":[{"name":"web","env":[{"name":"B"}]}]}}}}`)
	u.prints("C", command, envNames, "--type=merge", `--patch={"spec":{"template":{"spec":{"containers":[{"name":"web","image":"a","env":[{"name":"C"}]}]}}}}`)
	u.prints("3", command, replicas, "--type=json", `--patch=[{"op":"replace","path":"/spec/replicas","value":3}]`)
	u.prints("1", command, replicas, "--subresource=scale", "--type=merge", `--patch={"spec":{"replicas":1}}`)
	u.fails("spec.replicas", command, `--patch={"spec":{"replicas":-1}}`)
}

func explain(u user) {
	u.mentions("IfNotPresent", "kubectl explain deployment.spec.template.spec.containers.imagePullPolicy")
	u.mentions("averageUtilization", "kubectl explain hpa --recursive")
	u.mentions("restartPolicy", "kubectl explain pod.spec --output plaintext-openapiv2")
}

func wait(u user) {
	u.succeeds("kubectl create -f", u.file(deployment("awaited", "web:1", "")))
	u.succeeds("kubectl wait deployment/awaited --timeout 2m --for condition=Available")
	u.succeeds("kubectl wait pods -l app=awaited --timeout 2m --for jsonpath={.status.phase}=Running")
	u.succeeds("kubectl delete deployment awaited --cascade=foreground --wait=false")
	u.succeeds("kubectl wait deployment/awaited --timeout 2m --for delete")
	u.prints("", "kubectl get pods -l app=awaited -o name")
}

func apiResources(u user) {
	table := strings.Join(strings.Fields(u.succeeds("kubectl api-resources")), " ")
	for _, row := range []string{"pods po v1 true Pod", "deployments deploy apps/v1 true Deployment", "storageclasses sc storage.k8s.io/v1 false StorageClass"} {
		if !strings.Contains(table, row) {
			u.t.Errorf("kubectl api-resources has no row %q", row)
		}
	}
	u.succeeds("kubectl get --all-namespaces", strings.Join(strings.Fields(u.succeeds("kubectl api-resources --verbs list -o name")), ","))
}
