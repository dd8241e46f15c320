apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets, shortNames: [gad], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}
      selectableFields: [{jsonPath: .spec.tier}]
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Web, type: string, jsonPath: '.spec.ports[?(@.name=="web")].port'}
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: "self.tier != 'gold' || self.size > 1", message: gold needs two}]
              properties:
                size: {type: integer, default: 1, maximum: 10, description: How many there are.}
                tier: {type: string, default: tin, enum: [tin, gold]}
                owner: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: it stays}]}
                note: {type: string, nullable: true}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}}}
            status:
              type: object
              properties: {size: {type: integer, minimum: 0}, selector: {type: string}}
    - {name: v1beta1, served: true, storage: false, deprecated: true, schema: *schema}
    - {name: v1alpha1, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
