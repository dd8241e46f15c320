apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  annotations:
    proa.run/conversion: |
      - from: v1
        to: v2
        move:
          spec.count: spec.replicas
          spec.host: spec.endpoint.host
          spec.port: spec.endpoint.port
          spec.parts[].kind: spec.parts[].type
        default: {spec.color: grey}
        compute: {spec.timeout: 'string(self.spec.seconds) + "s"'}
        computeBack: {spec.seconds: duration(self.spec.timeout).getSeconds()}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.count, statusReplicasPath: .status.ready}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                count: {type: integer, minimum: 0, maximum: 1000000}
                host: {type: string}
                port: {type: integer}
                seconds: {type: integer, minimum: 0, maximum: 3600}
                legacy: {type: string}
                parts: {type: array, items: {type: object, properties: {name: {type: string}, kind: {type: string}}}}
            status: &status {type: object, properties: {ready: {type: integer, minimum: 0, maximum: 1000000}}}
    - name: v2
      served: true
      storage: false
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.ready}}
      selectableFields: [{jsonPath: .spec.replicas}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer, minimum: 0, maximum: 1000000}
                endpoint: {type: object, properties: {host: {type: string}, port: {type: integer}}}
                timeout: {type: string, pattern: '^[0-9]{1,4}[sm]$'}
                color: {type: string}
                parts: {type: array, items: {type: object, properties: {name: {type: string}, type: {type: string}, weight: {type: number}}}}
            status: *status
