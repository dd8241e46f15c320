apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu, namespace: seeds}
spec:
  devices:
    requests:
    - {name: first, exactly: {deviceClassName: gpu.example.com, allocationMode: ExactCount, count: 2, selectors: [{cel: {expression: "true"}}]}}
    - name: second
      firstAvailable: [{name: large, deviceClassName: gpu.example.com, allocationMode: All}, {name: small, deviceClassName: gpu.example.com}]
    constraints: [{requests: [first, second/large], matchAttribute: example.com/numa}]
    config: [{requests: [first], opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
status:
  allocation:
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [node-1]}]}]}
    devices:
      results: [{request: first, driver: gpu.example.com, pool: node-1, device: gpu-0}]
      config: [{source: FromClaim, requests: [first], opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
  reservedFor: [{resource: pods, name: web, uid: pod-1}]
  devices:
  - driver: gpu.example.com
    pool: node-1
    device: gpu-0
    data: {heat: low}
    networkData: {interfaceName: eth1, ips: [192.0.2.5/24], hardwareAddress: "02:00:00:00:00:01"}
    conditions: [{type: Ready, status: "True", reason: Fine, message: fine, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu, namespace: seeds}
spec:
  metadata: {labels: {app: web}}
  spec: {devices: {requests: [{name: first, exactly: {deviceClassName: gpu.example.com}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1-gpus}
spec:
  driver: gpu.example.com
  nodeName: node-1
  pool: {name: node-1, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {model: {string: large}, example.com/numa: {int: 1}, shared: {bool: true}, firmware: {version: 1.2.3}}
    capacity: {memory: {value: 16Gi}}
