# Each case creates an object and, if it has a merge patch, changes it. faults are those of the last write.
---
# a Service cannot have IPv6
object: {apiVersion: v1, kind: Service, spec: {ipFamilies: [IPv4, IPv6], ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]}}
faults: [Invalid spec.ipFamilyPolicy, "Invalid spec.ipFamilies[1]"]
---
# a headless Service without a selector can
object: {apiVersion: v1, kind: Service, spec: {clusterIP: None, ipFamilies: [IPv6]}}
patch: {spec: {ipFamilyPolicy: SingleStack}}
---
# a cluster IP stays
object: {apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}}
patch: {spec: {clusterIP: None}}
faults: ["Invalid spec.clusterIPs[0]"]
---
# a change of type drops only the node ports that the Service had
object: {apiVersion: v1, kind: Service, spec: {type: NodePort, ports: [{port: 80, nodePort: 30001}]}}
patch: {spec: {type: ClusterIP, ports: [{port: 80, nodePort: 30002}]}}
faults: ["Forbidden spec.ports[0].nodePort"]
---
# the API's own endpoint may be on loopback
object:
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {namespace: default, labels: {kubernetes.io/service-name: kubernetes}}
  addressType: IPv4
  endpoints: [{addresses: [127.0.0.1]}]
patch: {metadata: {labels: {kubernetes.io/service-name: other}}}
faults: ["Invalid endpoints[0].addresses[0]"]
---
# no other may
object: {apiVersion: v1, kind: Endpoints, metadata: {namespace: other, name: kubernetes}, subsets: [{addresses: [{ip: 127.0.0.1}]}]}
faults: ["Invalid subsets[0].addresses[0].ip"]
---
# a node's range is set once
object: {apiVersion: v1, kind: Node, spec: {podCIDR: 10.1.0.0/24}}
patch: {spec: {podCIDR: 10.2.0.0/24}}
faults: [Forbidden spec.podCIDRs]
---
# a node's features are sorted
object: {apiVersion: v1, kind: Node}
subresource: status
patch: {status: {declaredFeatures: [B, A, A, b]}}
faults: ["Invalid status.declaredFeatures[1]", "Duplicate status.declaredFeatures[2]", "Invalid status.declaredFeatures[3]"]
---
# a built-in priority class has its own value
object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: system-node-critical}, value: 2000000000}
faults: [Forbidden metadata.name]
---
# a built-in priority level has a fixed spec
object:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  metadata: {name: catch-all}
  spec: {type: Limited, limited: {nominalConcurrencyShares: 5, limitResponse: {type: Reject}}}
patch: {spec: {limited: {lendablePercent: 1}}}
faults: [Invalid spec]
---
# an autoscaler's annotations are checked as the fields that they stand for
object:
  apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata: {annotations: {autoscaling.alpha.kubernetes.io/metrics: '[{"type":"Pods","pods":{"targetAverageValue":"1"}}]'}}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 2}
faults: ["Required spec.metrics[0].pods.metric.name"]
---
# a mutating policy has one form of patch, and no deletions
object:
  apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicy
  spec:
    matchConstraints: {resourceRules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
    mutations: [{patchType: JSONPatch, applyConfiguration: {expression: "Object{}"}}]
faults:
- NotSupported spec.matchConstraints.resourceRules.operations
- Required spec.reinvocationPolicy
- Required spec.mutations[0].jsonPatch
- Invalid spec.mutations[0].applyConfiguration
---
# a claim's parameters are the same however they are spelled
object: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: {devices: {config: [{opaque: {driver: a.example, parameters: {when: "a<b"}}}]}}}
patch: {metadata: {labels: {a: b}}}
---
# a shared capacity is taken in steps
object:
  apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  spec:
    driver: a.example
    pool: {name: p, resourceSliceCount: 1}
    perDeviceNodeSelection: true
    devices:
    - name: shared
      allNodes: true
      allowMultipleAllocations: true
      capacity:
        good: {value: "10", requestPolicy: {default: 1500m, validRange: {min: "1", max: "2", step: 500m}}}
        uneven: {value: "10", requestPolicy: {default: "2", validRange: {min: "1", step: "2"}}}
        still: {value: "10", requestPolicy: {default: "1", validRange: {min: "1", step: "0"}}}
        listed: {value: "10", requestPolicy: {default: "3", validValues: ["2", "1", "11"]}}
    - {name: nowhere, bindingConditions: [Ready], taints: [{key: a, effect: PreferNoSchedule}]}
faults:
- Invalid spec.devices[0].capacity[uneven].requestPolicy.validRange.step
- Invalid spec.devices[0].capacity[still].requestPolicy.validRange.step
- Invalid spec.devices[0].capacity[listed].requestPolicy.validValues
- Invalid spec.devices[0].capacity[listed].requestPolicy.validValues[1]
- Invalid spec.devices[0].capacity[listed].requestPolicy.validValues[2]
- Required spec.devices[1]
- Invalid spec.devices[1].bindingFailureConditions
- NotSupported spec.devices[1].taints[0].effect
---
# a taint rule selects by valid names
object: {apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, spec: {deviceSelector: {pool: a//b}, taint: {key: a}}}
faults: [Invalid spec.deviceSelector.pool, Required spec.taint.effect]
---
# a migration's outcome is final
object:
  apiVersion: storagemigration.k8s.io/v1
  kind: StorageVersionMigration
  spec: {resource: {group: "", resource: secrets}}
  status: {resourceVersion: "7", conditions: [{type: Failed, status: "True", reason: Lost, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}
subresource: status
patch: {status: {resourceVersion: "8", conditions: []}}
faults: [Invalid status.resourceVersion, Invalid status.conditions]
