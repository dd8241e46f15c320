apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader, namespace: seeds}
rules: [{apiGroups: [""], resources: [pods], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prober}
rules: [{nonResourceURLs: [/healthz], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/probe: "true"}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers, namespace: seeds}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: runner, namespace: seeds}, {kind: User, apiGroup: rbac.authorization.k8s.io, name: operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: probers}
roleRef: {kind: ClusterRole, name: prober}
subjects: [{kind: Group, name: probers}, {kind: ServiceAccount, name: runner, namespace: seeds}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: client}
spec:
  signerName: example.com/clients
  expirationSeconds: 3600
  usages: [digital signature, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHUU1FUUNBUUF3RVRFUE1BMEdBMVVFQXd3R1kyeHBaVzUwTUNvd0JRWURLMlZ3QXlFQS9EU05ielk4Rk5qawpuN05ibU1ubkxCVHVmTlVyQk5OMzlkUGVwa3RBSWZPZ0FEQUZCZ01yWlhBRFFRQ21wamRGSXZ3Tjd6UHVBZjJlCkloSndBam9GUnRvUDVTamdIYTZnbHNQdkRyVE44NGxWZkM3a0lGbEtQcFd0WEd6RDdUMHRnc3hURDhON3ZFb04KYkVZRAotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
status:
  conditions: [{type: Failed, status: "True", reason: Busy, message: busy, lastUpdateTime: "2024-01-01T00:00:00Z", lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
# Reviews have no name: they are only posted.
{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: unknown, audiences: [vault]}}
---
{apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview}
---
apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec:
  user: operator
  groups: [probers]
  uid: user-1
  extra: {scope: [read]}
  resourceAttributes:
    {namespace: seeds, verb: list, group: apps, version: v1, resource: deployments, subresource: scale, name: web,
     fieldSelector: {requirements: [{key: metadata.name, operator: In, values: [web]}]}, labelSelector: {rawSelector: app=web}}
---
{apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, spec: {nonResourceAttributes: {path: /healthz, verb: get}}}
---
apiVersion: authorization.k8s.io/v1
kind: LocalSubjectAccessReview
metadata: {namespace: seeds}
spec: {user: operator, resourceAttributes: {namespace: seeds, verb: get, resource: pods}}
---
{apiVersion: authorization.k8s.io/v1, kind: SelfSubjectRulesReview, spec: {namespace: seeds}}
