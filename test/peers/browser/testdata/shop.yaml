---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  replicas: 9
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "example.test/actor:1", args: [wait], resources: {requests: {cpu: 100m, memory: 512Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: greeter}}
  template:
    metadata: {labels: {app: greeter}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "example.test/actor:1", args: ["say <img src=x onerror=window.broken=1> \e[31mred", wait], resources: {requests: {cpu: 10m, memory: 64Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "example.test/actor:1", args: ["say checkout 2.4.1 starting", "say fatal: dial tcp orders-db:5432: no such host", exit 1], resources: {requests: {cpu: 100m, memory: 64Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "example.test/actor:1", args: [wait], resources: {requests: {cpu: 900, memory: 64Mi}}}]
---
{apiVersion: v1, kind: Service, metadata: {name: storefront, namespace: shop}, spec: {selector: {app: store-front}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: checkout, namespace: shop}, spec: {selector: {app: checkout}, ports: [{port: 80}]}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: coupons.example.com
  annotations: {proa.run/conversion: "- {from: v1, to: v2}"}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Coupon, plural: coupons}
  versions:
  - {name: v1, served: true, storage: true, deprecated: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
