# Each object follows its row in a table, without the name and the age.
---
# Status=Active
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
# Status=Unknown | Roles=<none> | Version= | Internal-IP=<none> | External-IP=<none> | OS-Image=<unknown> | Kernel-Version=<unknown> | Container-Runtime=<unknown>
{apiVersion: v1, kind: Node, metadata: {name: bare}}
---
# Status=NotReady,SchedulingDisabled | Roles=edge,worker | Version=v1.37.2 | Internal-IP=10.0.0.4 | External-IP=<none> | OS-Image=Debian | Kernel-Version=<unknown> | Container-Runtime=<unknown>
apiVersion: v1
kind: Node
metadata: {name: busy, labels: {node-role.kubernetes.io/worker: "", kubernetes.io/role: edge}}
spec: {unschedulable: true}
status:
  conditions: [{type: Ready, status: Unknown}]
  addresses: [{type: InternalIP, address: 10.0.0.4}]
  nodeInfo: {kubeletVersion: v1.37.2, osImage: Debian}
---
# Type=ClusterIP | Cluster-IP=None | External-IP=<none> | Port(s)=<none> | Selector=a=1,b=2
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {b: "2", a: "1"}}}
---
# Type=ExternalName | Cluster-IP=<none> | External-IP=example.com | Port(s)=<none> | Selector=<none>
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com}}
---
# Type=LoadBalancer | Cluster-IP=10.96.0.77 | External-IP=<pending> | Port(s)=80:30077/TCP,53/UDP | Selector=<none>
apiVersion: v1
kind: Service
metadata: {name: pending}
spec: {type: LoadBalancer, clusterIP: 10.96.0.77, allocateLoadBalancerNodePorts: false, ports: [{name: a, port: 80, nodePort: 30077}, {name: b, port: 53, protocol: UDP}]}
---
# Type=LoadBalancer | Cluster-IP=10.96.0.78 | External-IP=192.0.2.9,lb.example.com,192.0.2.1 | Port(s)=80/TCP | Selector=<none>
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec: {type: LoadBalancer, clusterIP: 10.96.0.78, allocateLoadBalancerNodePorts: false, externalIPs: [192.0.2.1], ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{hostname: lb.example.com}, {ip: 192.0.2.9}]}}
---
# Endpoints=<none>
{apiVersion: v1, kind: Endpoints, metadata: {name: empty}}
---
# Endpoints=10.0.0.1:80,[2001:db8::1]:80,10.0.0.1:81 + 2 more...
apiVersion: v1
kind: Endpoints
metadata: {name: many}
subsets:
- {addresses: [{ip: 10.0.0.1}, {ip: "2001:db8::1"}], ports: [{name: a, port: 80}, {name: b, port: 81}]}
- {addresses: [{ip: 10.0.0.3}]}
---
# AddressType=IPv4 | Ports=<unset> | Endpoints=<unset>
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: empty}, addressType: IPv4}
---
# AddressType=IPv4 | Ports=80,b | Endpoints=10.0.0.1,10.0.0.2,10.0.0.3 + 2 more...
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: many}
addressType: IPv4
ports: [{name: a, port: 80}, {name: b}]
endpoints: [{addresses: [10.0.0.1, 10.0.0.2]}, {addresses: [10.0.0.3, 10.0.0.4]}, {addresses: [10.0.0.5]}]
---
# Data=2
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: x}, binaryData: {b: eA==}}
---
# Type=Opaque | Data=1
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {a: x}}
---
# Secrets=1
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [{name: login}]}
---
# Last Seen=<unknown> | Type=Normal | Reason=Started | Object=pod/web | Subobject=spec.containers{app} | Source=kubelet, busy | Message=It started. | First Seen=<unknown> | Count=1
apiVersion: v1
kind: Event
metadata: {name: old}
involvedObject: {kind: Pod, namespace: shop, name: web, fieldPath: "spec.containers{app}"}
source: {component: kubelet, host: busy}
type: Normal
reason: Started
message: " It started. "
---
# Last Seen=30s | Type=Warning | Reason=Failed | Object=pod | Subobject= | Source=example.com/x, x-1 | Message=It failed. | First Seen=60m | Count=7
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new}
regarding: {kind: Pod, namespace: shop}
eventTime: "2026-01-02T11:00:00.000000Z"
series: {count: 7, lastObservedTime: "2026-01-02T11:59:30.000000Z"}
reportingController: example.com/x
reportingInstance: x-1
type: Warning
reason: Failed
action: Pull
note: It failed.
---
# Request=cpu: 0/1, pods: 3/10 | Limit=limits.cpu: 500m/2
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
status: {hard: {pods: "10", limits.cpu: "2", cpu: "1"}, used: {pods: "3", limits.cpu: 500m}}
---
# Holder=me
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: me}}
---
# Min Available=50% | Max Unavailable=N/A | Allowed Disruptions=2
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {minAvailable: 50%}, status: {disruptionsAllowed: 2}}
---
# Value=1000 | Global-Default=false | PreemptionPolicy=PreemptLowerPriority
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
---
# Reference=Deployment/web | Targets=cpu: 40%/80% | MinPods=1 | MaxPods=5 | Replicas=2
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: simple}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
status: {currentReplicas: 2, currentCPUUtilizationPercentage: 40}
---
# Reference=Deployment/web | Targets=12/30 (avg), memory: <unknown>/1Gi + 1 more... | MinPods=1 | MaxPods=5 | Replicas=0
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: rich}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics:
  - {type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "30"}}}
  - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
  - {type: Pods, pods: {metric: {name: rate}, target: {type: AverageValue, averageValue: 1k}}}
status:
  currentMetrics: [{type: External, external: {metric: {name: queue}, current: {averageValue: "12"}}}]
---
# Class=<none> | Hosts=a.example,b.example,c.example + 2 more... | Address=192.0.2.9 | Ports=80, 443
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site}
spec: {rules: [{host: a.example}, {}, {host: b.example}, {host: c.example}, {host: d.example}], tls: [{}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}}
---
# Controller=example.com/edge | Parameters=Tuning.example.com/fast
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: edge}, spec: {controller: example.com/edge, parameters: {apiGroup: example.com, kind: Tuning, name: fast}}}
---
# Pod-Selector=<none>
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: all}, spec: {podSelector: {}}}
---
# ParentRef=gateways.example.com/shop/g
{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.7}, spec: {parentRef: {group: example.com, resource: gateways, namespace: shop, name: g}}}
---
# CIDRs=10.200.0.0/24,fd00::/112
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [10.200.0.0/24, "fd00::/112"]}}
---
# Handler=gvisor
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: gvisor}
---
# Role=ClusterRole/view | Users=u1, u2 | Groups= | ServiceAccounts=shop/robot
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: User, name: u1}, {kind: ServiceAccount, name: robot, namespace: shop}, {kind: User, name: u2}]
---
# SignerName=example.com/ca | Requestor=u1 | RequestedDuration=120m | Condition=Approved,Failed
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: client}
spec: {signerName: example.com/ca, username: u1, expirationSeconds: 7200}
status: {conditions: [{type: Approved}, {type: Failed}]}
---
# PolicyName=absent | ParamRef=*/limits
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bound}
spec: {policyName: absent, validationActions: [Audit], paramRef: {name: limits, parameterNotFoundAction: Allow}}
---
# PriorityLevel=level | MatchingPrecedence=1000 | DistinguisherMethod=<none> | MissingPL=True
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: flows}, spec: {priorityLevelConfiguration: {name: level}}, status: {conditions: [{type: Dangling, status: "True"}]}}
---
# Type=Limited | NominalConcurrencyShares=30 | Queues=64 | HandSize=8 | QueueLengthLimit=50
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: queued}, spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}}
---
# Service=shop/api | Available=False (ServiceNotFound)
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.com}
spec: {service: {namespace: shop, name: api}}
status: {conditions: [{type: Available, status: "False", reason: ServiceNotFound}]}
---
# State=allocated,reserved
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu}, status: {allocation: {devices: {}}, reservedFor: [{resource: pods, name: web, uid: u}]}}
---
# Node=busy | Driver=gpu.example.com | Pool=p
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: gpus}, spec: {driver: gpu.example.com, nodeName: busy, pool: {name: p, resourceSliceCount: 1}}}
