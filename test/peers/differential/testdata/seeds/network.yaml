# Fixed addresses and ports are in the low bands, which neither server hands out by itself.
apiVersion: v1
kind: Service
metadata: {name: plain, namespace: seeds}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: balanced, namespace: seeds}
spec:
  type: LoadBalancer
  selector: {app: web}
  clusterIP: 10.96.0.41
  clusterIPs: [10.96.0.41]
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  ports:
  - {name: http, port: 80, targetPort: http, nodePort: 30041, protocol: TCP, appProtocol: http}
  - {name: dns, port: 53, targetPort: 5353, nodePort: 30046, protocol: UDP}
  externalIPs: [192.0.2.80]
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  healthCheckNodePort: 30050
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 600}}
  loadBalancerIP: 192.0.2.81
  loadBalancerClass: example.com/balancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  allocateLoadBalancerNodePorts: true
  publishNotReadyAddresses: true
  trafficDistribution: PreferClose
status:
  loadBalancer:
    ingress:
    - {ip: 192.0.2.81, ipMode: VIP, ports: [{port: 80, protocol: TCP, error: example.com/Busy}]}
    - {hostname: web.example}
  conditions: [{type: Ready, status: "True", reason: Fine, message: fine, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
{apiVersion: v1, kind: Service, metadata: {name: node-port, namespace: seeds}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30060}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless, namespace: seeds}, spec: {clusterIP: None, selector: {app: db}}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias, namespace: seeds}, spec: {type: ExternalName, externalName: db.example}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: web, namespace: seeds}
subsets:
- addresses: [{ip: 198.51.100.7, hostname: web-0, nodeName: node-1, targetRef: {kind: Pod, namespace: seeds, name: web-0}}]
  notReadyAddresses: [{ip: 198.51.100.8}]
  ports: [{name: http, port: 80, protocol: TCP, appProtocol: http}, {name: dns, port: 53}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, namespace: seeds, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: 80, protocol: TCP, appProtocol: http}, {port: 53}]
endpoints:
- addresses: [198.51.100.7]
  conditions: {ready: true, serving: true, terminating: false}
  hostname: web-0
  nodeName: node-1
  zone: a
  targetRef: {kind: Pod, namespace: seeds, name: web-0}
  hints: {forZones: [{name: a}], forNodes: [{name: node-1}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: seeds}
spec:
  ingressClassName: usual
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: errors}}
  tls: [{hosts: [web.example], secretName: web}]
  rules:
  - host: web.example
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /api, pathType: ImplementationSpecific, backend: {service: {name: api, port: {name: http}}}}
  - {host: "*.web.example"}
status:
  loadBalancer: {ingress: [{ip: 192.0.2.81, hostname: web.example, ports: [{port: 80, protocol: TCP}]}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: other}
spec: {controller: example.com/other, parameters: {apiGroup: example.com, kind: Settings, name: other, scope: Namespace, namespace: seeds}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web, namespace: seeds}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress:
  - from: [{podSelector: {matchLabels: {app: proxy}}, namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}]
    ports: [{port: http}]
  egress:
  - to: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.128/25]}}]
    ports: [{protocol: UDP, port: 5000, endPort: 5010}]
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: more}
spec: {cidrs: [203.0.113.0/24, "2001:db8:2::/112"]}
status:
  conditions: [{type: Ready, status: "True", reason: Fine, message: fine, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.77}
spec: {parentRef: {group: example.com, resource: gateways, namespace: seeds, name: web}}
