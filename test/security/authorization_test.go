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
	admin.Post(rbac+"clusterroles", "{metadata: {name: one}, rules: [{verbs: [get, list, patch], apiGroups: [''], resources: [configmaps], resourceNames: [one]}]}").Is(201)
	admin.Post(rbac+"namespaces/default/rolebindings", binding("one", "reader")).Is(201)
	reader.Get(core + "configmaps?fieldSelector=metadata.name%3Done").Is(200)
	reader.Get(core+"configmaps").Is(403, `User "reader" cannot list resource "configmaps" in API group "" in the namespace "default"`)
	reader.Get(core + "configmaps?fieldSelector=metadata.name!%3Done").Is(403)
	reader.Get("/api/v1/namespaces/kube-system/configmaps/one").Is(403)
	reader.Do("PATCH", core+"configmaps/one?fieldManager=m", "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}", "Content-Type", "application/apply-patch+yaml").Is(403, "cannot create")
	reader.Post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", "{spec: {namespace: default}}").Is(201, `"resourceNames":["one"]`)
	admin.Do("DELETE", rbac+"namespaces/default/rolebindings/one-reader", "").Is(200)
	reader.Get(core + "configmaps/one").Is(403)
}

func TestNobodyGrantsMoreThanTheyHold(t *testing.T) {
	admin := start(t, cluster.Security{})
	clerk := admin.as("clerk")
	admin.grant("clerk", "{verbs: [create, patch], apiGroups: [rbac.authorization.k8s.io], resources: ['*']}, {verbs: [get], apiGroups: [''], resources: [pods]}")
	role := func(name, resource string) string {
		return "{metadata: {name: " + name + "}, rules: [{verbs: [get], apiGroups: [''], resources: [" + resource + "]}]}"
	}
	clerk.Post(rbac+"clusterroles", role("pods", "pods")).Is(201)
	clerk.Post(rbac+"clusterroles", role("secrets", "secrets")).Is(403, "not currently held: get secrets")
	clerk.Do("PATCH", rbac+"clusterroles/pods", `{"aggregationRule":{"clusterRoleSelectors":[{}]}}`).Is(403)
	clerk.Post(rbac+"clusterrolebindings", binding("pods", "friend")).Is(201)
	clerk.Post(rbac+"clusterrolebindings", binding("cluster-admin", "clerk")).Is(403)
	clerk.Post(rbac+"clusterrolebindings", binding("later", "clerk")).Is(404)
	admin.grant("clerk", "{verbs: [bind, escalate], apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [view, pods]}")
	clerk.Post(rbac+"clusterrolebindings", binding("view", "friend")).Is(201)
	clerk.Do("PATCH", rbac+"clusterroles/pods", `{"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["nodes"]}]}`).Is(200)
}

func TestDefaultRolesAggregateAndAreRestored(t *testing.T) {
	t.Parallel()
	config := cluster.Config{DataDir: t.TempDir()}
	admin := startWith(t, config)
	admin.Post(rbac+"namespaces/default/rolebindings", binding("edit", "editor")).Is(201)
	editor := admin.as("editor")
	admin.eventually("edit includes view", func() bool { return editor.Get(core+"pods").Code == 200 })
	admin.Post(rbac+"clusterroles", `{metadata: {name: more, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}, rules: [{verbs: [list], apiGroups: [''], resources: [podtemplates]}]}`).Is(201)
	admin.eventually("edit includes the new role", func() bool { return editor.Get(core+"podtemplates").Code == 200 })
	admin.Do("DELETE", rbac+"clusterroles/more", "").Is(200)
	admin.eventually("edit has lost it", func() bool { return editor.Get(core+"podtemplates").Code == 403 })

	admin.Do("PATCH", rbac+"clusterroles/system:discovery", `{"rules":[{"verbs":["get"],"nonResourceURLs":["/metrics"]}]}`).Is(200)
	editor.Get("/apis").Is(403)
	must(0, admin.Stop())
	editor = startWith(t, config).as("editor")
	editor.Get("/apis").Is(200)
	editor.Get("/metrics").Is(200)
}

func TestANodeReachesOnlyWhatItsPodsNeed(t *testing.T) {
	admin := start(t, cluster.Security{})
	node := admin.as("system:node:a", "system:nodes")
	for _, name := range []string{"mine", "theirs"} {
		admin.Post(core+"secrets", named(name)).Is(201)
	}
	uid := admin.Post(core+"pods", pod("mine", "nodeName: a, volumes: [{name: v, secret: {secretName: mine}}]")).Is(201).Field("metadata.uid")
	otherUID := admin.Post(core+"pods", pod("theirs", "nodeName: b, volumes: [{name: v, secret: {secretName: theirs}}]")).Is(201).Field("metadata.uid")
	self := node.Post("/api/v1/nodes", named("a")).Is(201).Field("metadata.uid")
	admin.Post("/api/v1/nodes", named("b")).Is(201)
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
		node.Do(c.method, c.path, c.body).Is(c.code)
	}
}
