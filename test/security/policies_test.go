package security

import (
	"fmt"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/test/ask"
)

const onSecrets = "matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [secrets]}]}"

func (u user) policy(sort, name, spec, binding string) {
	u.Helper()
	u.Post(rules+sort+"admissionpolicies", fmt.Sprintf("{metadata: {name: %s}, spec: {%s, %s}}", name, onSecrets, spec)).Is(201)
	u.Post(rules+sort+"admissionpolicybindings", fmt.Sprintf("{metadata: {name: %s}, spec: {policyName: %[1]s, %s}}", name, binding)).Is(201)
}

func TestAValidatingPolicyJudgesWithItsParameters(t *testing.T) {
	admin := start(t, cluster.Security{})
	admin.policy("validating", "short", `paramKind: {apiVersion: v1, kind: ConfigMap}, variables: [{name: most, expression: "int(params.data.most)"}],
 validations: [{expression: "size(object.metadata.name) <= variables.most", messageExpression: "'at most ' + params.data.most + ' in ' + namespaceObject.metadata.name"}]`,
		"validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Deny}")
	admin.Post(core+"secrets", named("a")).Is(422, "no params found")
	admin.Post(core+"configmaps", "{metadata: {name: limits}, data: {most: '3'}}").Is(201)
	admin.Post(core+"secrets", named("long")).Is(422, "ValidatingAdmissionPolicy 'short' with binding 'short' denied request: at most 3 in default")
	admin.policy("validating", "trusted", `validations: [{expression: "authorizer.group('').resource('nodes').check('delete').allowed()", message: who are you}]`, "validationActions: [Warn]")
	admin.grant("guest", "{verbs: [create], apiGroups: ['*'], resources: [secrets, validatingadmissionpolicies]}")
	admin.as("guest").Post(core+"secrets", named("b")).Is(201, "who are you")
	admin.as("guest").Post(rules+"validatingadmissionpolicies", "{metadata: {name: spy}, spec: {"+onSecrets+", paramKind: {apiVersion: v1, kind: Secret}, validations: [{expression: 'true'}]}}").Is(403, `get resource "secrets"`)
	admin.Post(rules+"validatingadmissionpolicies", "{metadata: {name: wrong}, spec: {"+onSecrets+", validations: [{expression: 'objekt.a'}]}}").Is(422, "spec.validations[0].expression", "undeclared reference")

	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	admin.policy("validating", "costly", fmt.Sprintf(`validations: [{expression: "%s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, %[1]s.all(e, %[1]s.all(f, %[1]s.all(g, true)))))))"}]`, ten), "validationActions: [Deny]")
	admin.Post(core+"secrets", named("c")).Is(422, "cost limit exceeded")
}

func TestAMutatingPolicyPatchesAndApplies(t *testing.T) {
	admin := start(t, cluster.Security{})
	admin.policy("mutating", "label", `reinvocationPolicy: Never, matchConditions: [{name: c, expression: "object.metadata.name != 'spared'"}], variables: [{name: by, expression: request.userInfo.username}], mutations: [
 {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'by': variables.by}}}"}},
 {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/immutable', value: true}]"}}]`, "")
	admin.Post(core+"secrets", named("s")).Is(201, `"by":"proa-admin"`, `"immutable":true`)
	if spared := admin.Post(core+"secrets", named("spared")).Is(201); spared.Field("immutable") != "" {
		t.Errorf("it was changed: %s", spared.Text)
	}
}

func TestPodSecurityFollowsTheNamespacesLabels(t *testing.T) {
	admin := start(t, cluster.Security{})
	label := func(level string) ask.Answer {
		return admin.Do("PATCH", "/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"`+level+`"}}}`)
	}
	admin.Post(core+"pods", pod("early", "hostPID: true")).Is(201)
	label("strict").Is(422)
	label("baseline").Is(200, "early: host namespaces")
	admin.Post(core+"pods", pod("late", "hostPID: true")).Is(403, `violates PodSecurity "baseline:latest": host namespaces`)
	admin.Post(core+"pods", pod("plain", "")).Is(201)
	admin.Do("PATCH", core+"pods/plain/ephemeralcontainers", `{"spec":{"ephemeralContainers":[{"name":"d","image":"d","securityContext":{"privileged":true}}]}}`).Is(403, "privileged")
	admin.Do("PATCH", core+"pods/early", `{"metadata":{"labels":{"a":"b"}}}`).Is(200)
	admin.Post(core+"podtemplates", "{metadata: {name: t}, template: "+pod("t", "hostPID: true")+"}").Is(201, "would violate")
}
