# These match only example.com, which is not served, so that storing them affects no other case.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widgets}
webhooks:
- name: check.widgets.example.com
  clientConfig: {service: {namespace: seeds, name: absent, path: /check, port: 8443}, caBundle: AQID}
  rules: [{operations: [CREATE, UPDATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets, widgets/status], scope: Namespaced}]
  failurePolicy: Ignore
  matchPolicy: Exact
  namespaceSelector: {matchLabels: {team: a}}
  objectSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}
  matchConditions: [{name: named, expression: "object.metadata.name != ''"}]
  sideEffects: None
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: widgets}
webhooks:
- name: fill.widgets.example.com
  clientConfig: {url: "https://127.0.0.1:1/fill"}
  rules: [{operations: ["*"], apiGroups: [example.com], apiVersions: ["*"], resources: ["*"]}]
  reinvocationPolicy: IfNeeded
  sideEffects: NoneOnDryRun
  admissionReviewVersions: [v1, v1beta1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: widgets}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    matchPolicy: Exact
    namespaceSelector: {matchLabels: {team: a}}
    resourceRules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets], resourceNames: [large]}]
    excludeResourceRules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], scope: Cluster}]
  matchConditions: [{name: named, expression: "object.metadata.name != ''"}]
  variables: [{name: size, expression: object.spec.size}]
  validations: [{expression: "variables.size < 5", message: too large, messageExpression: "'too large'", reason: Forbidden}]
  auditAnnotations: [{key: size, valueExpression: "string(variables.size)"}]
status:
  observedGeneration: 1
  typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: untyped}]}
  conditions: [{type: Fine, status: "True", reason: Fine, message: fine, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: widgets}
spec:
  policyName: widgets
  validationActions: [Deny, Audit]
  paramRef: {name: settings, namespace: seeds, parameterNotFoundAction: Allow}
  matchResources: {objectSelector: {matchLabels: {checked: "yes"}}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.absent.example.com}
spec: {group: absent.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, service: {namespace: seeds, name: absent, port: 8443}, caBundle: AQID}
status:
  conditions: [{type: Available, status: "False", reason: ServiceNotFound, message: absent, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: widgets}
spec:
  priorityLevelConfiguration: {name: catch-all}
  matchingPrecedence: 500
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects: [{kind: User, user: {name: operator}}, {kind: Group, group: {name: probers}}, {kind: ServiceAccount, serviceAccount: {namespace: seeds, name: runner}}]
    resourceRules: [{verbs: [get], apiGroups: [example.com], resources: [widgets], namespaces: [seeds], clusterScope: true}]
    nonResourceRules: [{verbs: [get], nonResourceURLs: [/widgets/*]}]
status:
  conditions: [{type: Dangling, status: "False", reason: Found, message: found, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: widgets}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1
    lendablePercent: 50
    borrowingLimitPercent: 50
    limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 10}}
status:
  conditions: [{type: Fine, status: "True"}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: refusing}
spec: {type: Limited, limited: {limitResponse: {type: Reject}}}
