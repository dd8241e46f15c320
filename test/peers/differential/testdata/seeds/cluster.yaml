# The seed with owners is the one whose metadata is changed in every way.
apiVersion: v1
kind: ConfigMap
metadata:
  name: metadata
  generateName: generated-
  namespace: seeds
  labels: {example.com/app: web}
  annotations: {example.com/note: a}
  finalizers: [example.com/keep, orphan]
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: owner-1, controller: true, blockOwnerDeletion: true}]
data: {mode: fast}
binaryData: {logo: AQID}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen, namespace: seeds}, immutable: true, data: {mode: fast}}
---
{apiVersion: v1, kind: Secret, metadata: {name: opaque, namespace: seeds}, immutable: true, data: {key: AQID}, stringData: {word: open}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: seeds}, type: kubernetes.io/tls, data: {tls.crt: AQID, tls.key: AQID}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: seeds}, type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: e30=}}
---
{apiVersion: v1, kind: Secret, metadata: {name: old-pull, namespace: seeds}, type: kubernetes.io/dockercfg, data: {.dockercfg: e30=}}
---
{apiVersion: v1, kind: Secret, metadata: {name: basic, namespace: seeds}, type: kubernetes.io/basic-auth, data: {username: AQID}}
---
{apiVersion: v1, kind: Secret, metadata: {name: ssh, namespace: seeds}, type: kubernetes.io/ssh-auth, data: {ssh-privatekey: AQID}}
---
apiVersion: v1
kind: Secret
metadata: {name: token, namespace: seeds, annotations: {kubernetes.io/service-account.name: runner}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: builder, namespace: seeds}
automountServiceAccountToken: false
secrets: [{name: token}]
imagePullSecrets: [{name: pull}]
---
apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {team: a}}
spec: {finalizers: [kubernetes, example.com/keep]}
status: {phase: Active, conditions: [{type: Fine, status: "True"}]}
---
apiVersion: v1
kind: Node
metadata: {name: node-1, labels: {node-role.kubernetes.io/worker: ""}}
spec:
  podCIDR: 198.51.100.0/24
  podCIDRs: [198.51.100.0/24, "2001:db8:1::/64"]
  providerID: "example://i-1"
  unschedulable: true
  taints: [{key: spot, value: "yes", effect: NoExecute, timeAdded: "2024-01-01T00:00:00Z"}]
status:
  capacity: {cpu: "4", memory: 8Gi, pods: "110", example.com/widget: "2"}
  allocatable: {cpu: "3", memory: 7Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", reason: Fine, message: fine, lastHeartbeatTime: "2024-01-01T00:00:00Z"}]
  addresses: [{type: InternalIP, address: 192.0.2.1}, {type: Hostname, address: node-1}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
  nodeInfo: {machineID: a, systemUUID: b, bootID: c, kernelVersion: "6.1", osImage: Linux, containerRuntimeVersion: "proa://1",
             kubeletVersion: v1.34.3, kubeProxyVersion: "", operatingSystem: linux, architecture: amd64, swap: {capacity: 1024}}
  images: [{names: ["web:1"], sizeBytes: 1000}]
  volumesInUse: [disk-1]
  volumesAttached: [{name: disk-1, devicePath: /dev/sdb}]
  runtimeHandlers: [{name: sandbox, features: {recursiveReadOnlyMounts: true, userNamespaces: true}}]
  features: {supplementalGroupsPolicy: true}
---
apiVersion: v1
kind: Event
metadata: {name: core, namespace: seeds}
involvedObject: {apiVersion: v1, kind: Pod, namespace: seeds, name: web, uid: pod-1, resourceVersion: "1", fieldPath: "spec.containers{web}"}
type: Normal
reason: Started
message: started
source: {component: kubelet, host: node-1}
count: 2
firstTimestamp: "2024-01-01T00:00:00Z"
lastTimestamp: "2024-01-01T00:01:00Z"
---
apiVersion: v1
kind: Event
metadata: {name: core-series, namespace: seeds}
involvedObject: {kind: Pod, namespace: seeds, name: web}
eventTime: "2024-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2024-01-01T00:01:00.000000Z"}
action: Start
reason: Started
reportingComponent: example.com/agent
reportingInstance: node-1
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: series, namespace: seeds}
regarding: {kind: Pod, namespace: seeds, name: web}
related: {kind: Node, name: node-1}
eventTime: "2024-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2024-01-01T00:01:00.000000Z"}
type: Warning
action: Start
reason: Failed
note: failed
reportingController: example.com/agent
reportingInstance: node-1
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader, namespace: seeds}
spec: {holderIdentity: a, leaseDurationSeconds: 15, leaseTransitions: 1, acquireTime: "2024-01-01T00:00:00.000000Z", renewTime: "2024-01-01T00:01:00.000000Z"}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: apart}
spec:
  limits:
  - {type: Container, min: {cpu: 10m}, max: {cpu: "2"}, default: {cpu: "1"}, defaultRequest: {cpu: 500m}, maxLimitRequestRatio: {cpu: "4"}}
  - {type: Pod, max: {memory: 1Gi}}
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota, namespace: apart}
spec:
  hard: {pods: "10", limits.cpu: "4"}
  scopes: [NotTerminating, NotBestEffort]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: "10", limits.cpu: "4"}, used: {pods: "1", limits.cpu: "1"}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: batch}, value: 10, description: waits, preemptionPolicy: Never}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: machine}
handler: machine
overhead: {podFixed: {memory: 64Mi}}
scheduling: {nodeSelector: {machine: "yes"}, tolerations: [{key: machine, operator: Equal, value: "yes", effect: NoSchedule}]}
