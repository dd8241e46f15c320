apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: resident
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: resident, uid: "1", controller: true}]
  spec: {nodeName: dear, containers: [{name: main, image: app, resources: {requests: {cpu: 2500m}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: small}
  spec: {nodeName: cheap, containers: [{name: main, image: app, resources: {requests: {cpu: 1}}}]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: nodes}
  rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: nodes}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodes}
  subjects: [{kind: User, name: reader}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: reader}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:aggregate-to-view"}
  subjects: [{kind: User, name: reader}]
- apiVersion: v1
  kind: Pod
  metadata: {name: large}
  spec: {containers: [{name: main, image: app, resources: {requests: {cpu: 4}}}]}
