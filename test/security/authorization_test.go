package security

import (
	"fmt"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
)

func binding(role, user string) string {
	return fmt.Sprintf("{metadata: {name: %s-%s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[2]s}]}", role, user)
}

func TestABindingHoldsFromItsWriteToItsDeletion(t *testing.T) {
	admin := start(t, cluster.Security{})
	reader := admin.as("reader")
	admin.post(rbac+"clusterroles", "{metadata: {name: one}, rules: [{verbs: [get, list, patch], apiGroups: [''], resources: [configmaps], resourceNames: [one]}]}").is(201)
	admin.post(rbac+"namespaces/default/rolebindings", binding("one", "reader")).is(201)
	reader.get(core + "configmaps?fieldSelector=metadata.name%3Done").is(200)
	reader.get(core+"configmaps").is(403, `User "reader" cannot list resource "configmaps" in API group "" in the namespace "default"`)
	reader.get(core + "configmaps?fieldSelector=metadata.name!%3Done").is(403)
	reader.get("/api/v1/namespaces/kube-system/configmaps/one").is(403)
	reader.do("PATCH", core+"configmaps/one?fieldManager=m", "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}", "Content-Type", "application/apply-patch+yaml").is(403, "cannot create")
	reader.post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", "{spec: {namespace: default}}").is(201, `"resourceNames":["one"]`)
	admin.do("DELETE", rbac+"namespaces/default/rolebindings/one-reader", "").is(200)
	reader.get(core + "configmaps/one").is(403)
}

func TestNobodyGrantsMoreThanTheyHold(t *testing.T) {
	admin := start(t, cluster.Security{})
	clerk := admin.as("clerk")
	admin.grant("clerk", "{verbs: [create, patch], apiGroups: [rbac.authorization.k8s.io], resources: ['*']}, {verbs: [get], apiGroups: [''], resources: [pods]}")
	role := func(name, resource string) string {
		return "{metadata: {name: " + name + "}, rules: [{verbs: [get], apiGroups: [''], resources: [" + resource + "]}]}"
	}
	clerk.post(rbac+"clusterroles", role("pods", "pods")).is(201)
	clerk.post(rbac+"clusterroles", role("secrets", "secrets")).is(403, "not currently held: get secrets")
	clerk.do("PATCH", rbac+"clusterroles/pods", `{"aggregationRule":{"clusterRoleSelectors":[{}]}}`).is(403)
	clerk.post(rbac+"clusterrolebindings", binding("pods", "friend")).is(201)
	clerk.post(rbac+"clusterrolebindings", binding("cluster-admin", "clerk")).is(403)
	clerk.post(rbac+"clusterrolebindings", binding("later", "clerk")).is(404)
	admin.grant("clerk", "{verbs: [bind, escalate], apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [view, pods]}")
	clerk.post(rbac+"clusterrolebindings", binding("view", "friend")).is(201)
	clerk.do("PATCH", rbac+"clusterroles/pods", `{"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["nodes"]}]}`).is(200)
}

func TestDefaultRolesAggregateAndAreRestored(t *testing.T) {
	t.Parallel()
	config := cluster.Config{DataDir: t.TempDir()}
	admin := startWith(t, config)
	admin.post(rbac+"namespaces/default/rolebindings", binding("edit", "editor")).is(201)
	editor := admin.as("editor")
	admin.eventually("edit includes view", func() bool { return editor.get(core+"pods").code == 200 })
	admin.post(rbac+"clusterroles", `{metadata: {name: more, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}, rules: [{verbs: [list], apiGroups: [''], resources: [podtemplates]}]}`).is(201)
	admin.eventually("edit includes the new role", func() bool { return editor.get(core+"podtemplates").code == 200 })
	admin.do("DELETE", rbac+"clusterroles/more", "").is(200)
	admin.eventually("edit has lost it", func() bool { return editor.get(core+"podtemplates").code == 403 })

	admin.do("PATCH", rbac+"clusterroles/system:discovery", `{"rules":[{"verbs":["get"],"nonResourceURLs":["/metrics"]}]}`).is(200)
	editor.get("/apis").is(403)
	must(0, admin.Stop())
	editor = startWith(t, config).as("editor")
	editor.get("/apis").is(200)
	editor.get("/metrics").is(200)
}

func TestANodeReachesOnlyWhatItsPodsNeed(t *testing.T) {
	admin := start(t, cluster.Security{})
	node := admin.as("system:node:a", "system:nodes")
	for _, name := range []string{"mine", "theirs"} {
		admin.post(core+"secrets", named(name)).is(201)
	}
	uid := admin.post(core+"pods", pod("mine", "nodeName: a, volumes: [{name: v, secret: {secretName: mine}}]")).is(201).field("metadata.uid")
	otherUID := admin.post(core+"pods", pod("theirs", "nodeName: b, volumes: [{name: v, secret: {secretName: theirs}}]")).is(201).field("metadata.uid")
	self := node.post("/api/v1/nodes", named("a")).is(201).field("metadata.uid")
	admin.post("/api/v1/nodes", named("b")).is(201)
	bound := func(name, uid string) string {
		return "{spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: " + name + ", uid: " + uid + "}}}"
	}
	mirror := func(name, more string) string {
		return "{metadata: {name: " + name + ", annotations: {kubernetes.io/config.mirror: x}, ownerReferences: [{apiVersion: v1, kind: Node, name: a, controller: true, uid: " + self +
			"}]}, spec: {nodeName: a, containers: [{name: main, image: app}], " + more + "}}"
	}
	const leases, running = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", `{"status":{"phase":"Running"}}`
	for _, c := range []struct {
		code               int
		method, path, body string
	}{
		{200, "GET", core + "secrets/mine", ""}, {403, "GET", core + "secrets/theirs", ""}, {403, "GET", core + "secrets", ""},
		{200, "GET", core + "secrets?fieldSelector=metadata.name%3Dmine", ""}, {200, "GET", core + "configmaps/kube-root-ca.crt", ""},
		{200, "GET", "/api/v1/pods?fieldSelector=spec.nodeName%3Da", ""}, {403, "GET", "/api/v1/pods?fieldSelector=spec.nodeName!%3Da", ""}, {403, "GET", core + "pods/theirs", ""},
		{200, "PATCH", core + "pods/mine/status", running}, {403, "PATCH", core + "pods/theirs/status", running}, {403, "DELETE", core + "pods/theirs", ""},
		{403, "PATCH", core + "pods/mine/status", `{"metadata":{"labels":{"app":"bank"}}}`},
		{403, "POST", core + "pods/theirs/eviction", "{apiVersion: policy/v1, metadata: {name: theirs}}"},
		{201, "POST", core + "serviceaccounts/default/token", bound("mine", uid)}, {403, "POST", core + "serviceaccounts/default/token", bound("theirs", otherUID)},
		{403, "POST", core + "serviceaccounts/default/token", "{}"},
		{201, "POST", core + "pods", mirror("static", "")}, {403, "POST", core + "pods", mirror("thief", "volumes: [{name: v, configMap: {name: x}}]")},
		{403, "POST", core + "pods", pod("plain", "nodeName: a")},
		{200, "PATCH", "/api/v1/nodes/a", `{"metadata":{"labels":{"disk":"ssd"}}}`}, {403, "PATCH", "/api/v1/nodes/b", `{"metadata":{"labels":{"disk":"ssd"}}}`},
		{403, "PATCH", "/api/v1/nodes/a", `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`},
		{403, "PATCH", "/api/v1/nodes/a", `{"spec":{"taints":[{"key":"k","effect":"NoSchedule"}]}}`}, {403, "GET", "/api/v1/nodes", ""},
		{201, "POST", leases, named("a")}, {403, "POST", leases, named("b")},
	} {
		node.do(c.method, c.path, c.body).is(c.code)
	}
}
