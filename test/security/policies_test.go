package security

import (
	"fmt"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
)

const onSecrets = "matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [secrets]}]}"

func (u user) policy(sort, name, spec, binding string) {
	u.Helper()
	u.post(rules+sort+"admissionpolicies", fmt.Sprintf("{metadata: {name: %s}, spec: {%s, %s}}", name, onSecrets, spec)).is(201)
	u.post(rules+sort+"admissionpolicybindings", fmt.Sprintf("{metadata: {name: %s}, spec: {policyName: %[1]s, %s}}", name, binding)).is(201)
}

func TestAValidatingPolicyJudgesWithItsParameters(t *testing.T) {
	admin := start(t, cluster.Security{})
	admin.policy("validating", "short", `paramKind: {apiVersion: v1, kind: ConfigMap}, variables: [{name: most, expression: "int(params.data.most)"}],
 validations: [{expression: "size(object.metadata.name) <= variables.most", messageExpression: "'at most ' + params.data.most + ' in ' + namespaceObject.metadata.name"}]`,
		"validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Deny}")
	admin.post(core+"secrets", named("a")).is(422, "no params found")
	admin.post(core+"configmaps", "{metadata: {name: limits}, data: {most: '3'}}").is(201)
	admin.post(core+"secrets", named("long")).is(422, "ValidatingAdmissionPolicy 'short' with binding 'short' denied request: at most 3 in default")
	admin.policy("validating", "trusted", `validations: [{expression: "authorizer.group('').resource('nodes').check('delete').allowed()", message: who are you}]`, "validationActions: [Warn]")
	admin.grant("guest", "{verbs: [create], apiGroups: ['*'], resources: [secrets, validatingadmissionpolicies]}")
	admin.as("guest").post(core+"secrets", named("b")).is(201, "who are you")
	admin.as("guest").post(rules+"validatingadmissionpolicies", "{metadata: {name: spy}, spec: {"+onSecrets+", paramKind: {apiVersion: v1, kind: Secret}, validations: [{expression: 'true'}]}}").is(403, `get resource "secrets"`)
	admin.post(rules+"validatingadmissionpolicies", "{metadata: {name: wrong}, spec: {"+onSecrets+", validations: [{expression: 'objekt.a'}]}}").is(422, "spec.validations[0].expression", "undeclared reference")

	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	admin.policy("validating", "costly", fmt.Sprintf(`validations: [{expression: "%s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, %[1]s.all(e, %[1]s.all(f, %[1]s.all(g, true)))))))"}]`, ten), "validationActions: [Deny]")
	admin.post(core+"secrets", named("c")).is(422, "cost limit exceeded")
}

func TestAMutatingPolicyPatchesAndApplies(t *testing.T) {
	admin := start(t, cluster.Security{})
	admin.policy("mutating", "label", `reinvocationPolicy: Never, matchConditions: [{name: c, expression: "object.metadata.name != 'spared'"}], variables: [{name: by, expression: request.userInfo.username}], mutations: [
 {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'by': variables.by}}}"}},
 {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/immutable', value: true}]"}}]`, "")
	admin.post(core+"secrets", named("s")).is(201, `"by":"proa-admin"`, `"immutable":true`)
	if spared := admin.post(core+"secrets", named("spared")).is(201); spared.field("immutable") != "" {
		t.Errorf("it was changed: %s", spared.text)
	}
}

func TestPodSecurityFollowsTheNamespacesLabels(t *testing.T) {
	admin := start(t, cluster.Security{})
	label := func(level string) answer {
		return admin.do("PATCH", "/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"`+level+`"}}}`)
	}
	admin.post(core+"pods", pod("early", "hostPID: true")).is(201)
	label("strict").is(422)
	label("baseline").is(200, "early: host namespaces")
	admin.post(core+"pods", pod("late", "hostPID: true")).is(403, `violates PodSecurity "baseline:latest": host namespaces`)
	admin.post(core+"pods", pod("plain", "")).is(201)
	admin.do("PATCH", core+"pods/plain/ephemeralcontainers", `{"spec":{"ephemeralContainers":[{"name":"d","image":"d","securityContext":{"privileged":true}}]}}`).is(403, "privileged")
	admin.do("PATCH", core+"pods/early", `{"metadata":{"labels":{"a":"b"}}}`).is(200)
	admin.post(core+"podtemplates", "{metadata: {name: t}, template: "+pod("t", "hostPID: true")+"}").is(201, "would violate")
}
