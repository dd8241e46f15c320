apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: sites}
webhooks:
  - name: sites.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: system, name: webhook-service, path: /mutate-example-com-v2-site}}
    rules: [{apiGroups: [example.com], apiVersions: [v2], resources: [sites], operations: [CREATE, UPDATE]}]
