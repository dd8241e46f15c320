# What both servers hold before the first case: the objects that seeds and admission refer to.
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 100m, memory: 32Mi}}
scheduling:
  nodeSelector: {sandbox: "yes"}
  tolerations: [{key: sandbox, operator: Exists}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: usual, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: example.com/ingress}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disks
allowVolumeExpansion: true
---
{apiVersion: v1, kind: Namespace, metadata: {name: seeds}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: limited}}
---
# Seeds that limit their namespace live here, where they affect no other seed.
{apiVersion: v1, kind: Namespace, metadata: {name: apart}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: limited}
spec:
  limits:
  - {type: Container, min: {cpu: 10m}, max: {cpu: "2", memory: 1Gi}, default: {cpu: 500m}, defaultRequest: {cpu: 250m}, maxLimitRequestRatio: {cpu: "10"}}
  - {type: Pod, max: {cpu: "3"}}
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 10Gi}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: seeds}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: limited}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: seeds}, imagePullSecrets: [{name: pull}]}
