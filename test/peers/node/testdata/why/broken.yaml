# Applications that are broken, each in its own way, with what `proa why` must find. why_test.go has the fields.

# Containers

- name: a crash
  web: {containers: [{args: [say connecting, "say no database at db:5432", exit 3]}]}
  cause: Crash Pod
  says: 'exit code 3…| connecting…| no database at db:5432'

- name: a crash of an init container
  web: {initContainers: [{args: [say migration 7 failed, exit 1]}]}
  cause: Crash Pod
  says: 'init container setup crashing with exit code 1…| migration 7 failed'

- name: an init container that waits for ever
  web: {initContainers: [{args: [say waiting for db, wait]}]}
  cause: InitContainer Pod
  says: 'init container setup…| waiting for db'

- name: a program that just ends
  web: {containers: [{args: [say done]}]}
  cause: Exits Pod
  says: 'exit code 0…Job'

- name: too little memory
  web: {containers: [{args: [sleep 500, eat 200, wait], resources: {limits: {memory: 32Mi}}}]}
  cause: OutOfMemory Pod
  says: 'memory limit of 32Mi'

- name: a command that is not there
  web: {containers: [{command: [/bin/serve]}]}
  cause: CannotStart Pod
  says: '/bin/serve'

- name: root where none may be
  web: {securityContext: {runAsNonRoot: true}}
  cause: CannotStart Pod
  says: 'runAsNonRoot'

- name: an image that cannot be pulled
  web: {imagePullSecrets: [{name: registry}], containers: [{image: "127.0.0.1:1/web:2"}]}
  cause: Image Pod
  says: '127.0.0.1:1/web:2…Create the Secret registry'

- name: an image that was never loaded
  web: {containers: [{image: "web:3", imagePullPolicy: Never}]}
  cause: Image Pod
  says: 'imagePullPolicy from Never'

- name: a readiness probe at the wrong port
  web: {containers: [{ports: [{containerPort: 8080}], readinessProbe: {periodSeconds: 1, tcpSocket: {port: 80}}}]}
  cause: Probe Pod
  says: 'asks port 80, and the container declares 8080'

- name: a liveness probe at the wrong path
  web: {containers: [{livenessProbe: {initialDelaySeconds: 2, periodSeconds: 1, failureThreshold: 2, httpGet: {port: 8080, path: /healthz}}}]}
  cause: Probe Pod
  says: 'killed for failing its probe…404'

- name: a crash before the liveness probe has had its say
  web: {containers: [{args: [sleep 2500, say panic, exit 2], livenessProbe: {periodSeconds: 1, failureThreshold: 20, tcpSocket: {port: 80}}}]}
  cause: Crash Pod
  says: 'exit code 2…| panic'

- name: a readiness gate
  web: {readinessGates: [{conditionType: example.com/registered}]}
  cause: ReadinessGate Pod
  says: 'example.com/registered'

# What a pod names

- name: a misspelt ConfigMap
  with:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
  web: {volumes: [{name: v, configMap: {name: setings}}], containers: [{volumeMounts: [{name: v, mountPath: /v}]}]}
  cause: Missing ConfigMap
  says: 'setings does not exist…There is one named settings'

- name: a Secret without the key
  with:
  - {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {PASSWORD: x}}
  web: {containers: [{env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: password}}}]}]}
  cause: MissingKey Secret
  says: 'has no key password…It has the key PASSWORD'

- name: a host path that is not there
  web: {volumes: [{name: v, hostPath: {path: /nowhere, type: Directory}}], containers: [{volumeMounts: [{name: v, mountPath: /v}]}]}
  cause: Mount Pod
  says: 'cannot mount'

# Refusals

- name: a quota that is used up
  with:
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.cpu: 100m}}}
  web: {containers: [{resources: {requests: {cpu: 200m}}}]}
  cause: Quota ResourceQuota
  says: 'team has no room…requests.cpu'

- name: a quota that wants requests
  with:
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.cpu: 1}}}
  web: {}
  cause: Quota ResourceQuota
  says: 'do not state what it counts'

- name: a LimitRange
  with:
  - {apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {memory: 64Mi}}]}}
  web: {containers: [{resources: {limits: {memory: 1Gi}}}]}
  cause: LimitRange LimitRange
  says: 'maximum memory'

- name: Pod Security
  labels: {pod-security.kubernetes.io/enforce: restricted}
  web: {}
  cause: PodSecurity Namespace
  says: 'restricted…allowPrivilegeEscalation'

- name: a missing ServiceAccount
  web: {serviceAccountName: robot}
  cause: Missing ServiceAccount
  says: 'robot does not exist'

- name: a missing PriorityClass
  web: {priorityClassName: urgent}
  cause: Missing PriorityClass
  says: 'urgent does not exist'

- name: a webhook whose Service selects nothing
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: guard}, spec: {selector: {app: guard}, ports: [{port: 443}]}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: "{namespace}"}, webhooks: [{
      name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 1, clientConfig: {service: {namespace: "{namespace}", name: guard}},
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "{namespace}"}}, rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}
  then:
  - 'create deployment web --image example.test/actor:1'
  cause: Selector Service, Webhook ValidatingWebhookConfiguration
  says: 'guard.example.com does not answer'

# Placement

- name: too much CPU
  web: {containers: [{resources: {requests: {cpu: 900}}}]}
  cause: Unschedulable Pod
  says: 'needs 900 CPU…lower the pod''s CPU request'

- name: a node selector
  web: {nodeSelector: {disk: ssd}}
  cause: Unschedulable Pod
  says: 'disk'

- name: a scheduler that does not run
  web: {schedulerName: batch}
  cause: NoScheduler Pod
  says: 'its scheduler, batch'

- name: a scheduling gate
  web: {schedulingGates: [{name: example.com/approved}]}
  cause: SchedulingGate Pod
  says: 'example.com/approved'

# Workloads

- name: a paused rollout
  web: {}
  then:
  - 'rollout status deployment/web'
  - 'rollout pause deployment/web'
  - 'set env deployment/web A=1'
  cause: Paused Deployment
  says: 'kubectl rollout resume deployment/web'

- name: a rollout to a bad image
  web: {}
  then:
  - 'rollout status deployment/web'
  - 'set image deployment/web main=127.0.0.1:1/web:2'
  cause: Image Pod
  says: 'has 1 of 1 pod ready, and is rolling out…127.0.0.1:1/web:2'

- name: a failed Job
  with:
  - {apiVersion: batch/v1, kind: Job, metadata: {name: report}, spec: {backoffLimit: 0,
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.test/actor:1", args: [say no such table, exit 4]}]}}}}
  ask: job/report
  cause: Crash Pod
  says: 'has failed (BackoffLimitExceeded)…exit code 4…| no such table'

- name: a Job past its deadline
  with:
  - {apiVersion: batch/v1, kind: Job, metadata: {name: report}, spec: {activeDeadlineSeconds: 1,
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.test/actor:1", args: [wait]}]}}}}
  ask: job/report
  cause: Deadline Job
  says: 'activeDeadlineSeconds'

# Storage

- name: a missing claim
  web: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  cause: Missing PersistentVolumeClaim
  says: 'data does not exist'

- name: a missing storage class
  with:
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fastest, accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}
  web: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  cause: Missing StorageClass
  says: 'fastest does not exist'

- name: a volume that is too small
  with:
  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: "{namespace}"},
      spec: {storageClassName: "{namespace}", capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /nowhere}}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "{namespace}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}
  ask: pvc/data
  cause: NoVolume PersistentVolumeClaim
  says: 'The volume {namespace} has 1Gi, not 5Gi'

- name: a provisioner that does not run
  with:
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "{namespace}"}, provisioner: example.com/disks}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "{namespace}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}
  ask: pvc/data
  cause: Provisioner StorageClass
  says: 'example.com/disks'

# Services and Ingresses

- name: a selector with a slip
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web, tier: frontend}, ports: [{port: 80, targetPort: 8080}]}}
  web: {}
  ask: service/web
  cause: Selector Service
  says: 'Deployment {namespace}/web nearly matches, but has tier=front, not tier=frontend…Its pods'' labels are app=web,tier=front'

- name: a selector with another key
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app.kubernetes.io/name: web}, ports: [{port: 80, targetPort: 8080}]}}
  web: {}
  ask: svc/web
  cause: Selector Service
  says: 'has app=web, not app.kubernetes.io/name=web'

- name: a wrong target port
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
  web: {containers: [{ports: [{containerPort: 8080}]}]}
  then:
  - 'rollout status deployment/web'
  ask: service/web
  cause: WrongPort Service
  says: 'targetPort 80/TCP…They declare 8080'

- name: a wrong port name
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: web}]}}
  web: {containers: [{ports: [{name: http, containerPort: 8080}]}]}
  then:
  - 'rollout status deployment/web'
  ask: service/web
  cause: WrongPort Service
  says: 'targetPort web/TCP…8080 (http)'

- name: a workload without replicas
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
  web: {}
  then:
  - 'scale deployment/web --replicas 0'
  ask: service/web
  cause: NoReplicas Deployment
  says: 'kubectl scale'

- name: an Ingress to a misspelt Service
  with:
  - {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: "{namespace}"}, spec: {controller: example.com/ingress}}
  - {apiVersion: v1, kind: Service, metadata: {name: website}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {ingressClassName: "{namespace}", defaultBackend: {service: {name: web-site, port: {number: 80}}}}}
  ask: ingress/web
  cause: Missing Service
  says: 'There is one named website'

- name: an Ingress to the container's port
  with:
  - {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: "{namespace}"}, spec: {controller: example.com/ingress}}
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {ingressClassName: "{namespace}", defaultBackend: {service: {name: web, port: {number: 8080}}}}}
  ask: ing/web
  cause: WrongPort Service
  says: 'has no port 8080…Its ports are 80'

- name: an Ingress of no class, without its certificate
  with:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {ingressClassName: nginx, tls: [{secretName: web-tls}], defaultBackend: {service: {name: web, port: {number: 80}}}}}
  web: {}
  ask: ingress/web
  cause: Missing IngressClass, Missing Secret
  says: 'nginx does not exist'

- name: an Ingress whose pods a quota stops
  with:
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.cpu: 100m}}}
  - {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: "{namespace}"}, spec: {controller: example.com/ingress}}
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
  - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {ingressClassName: "{namespace}", defaultBackend: {service: {name: web, port: {number: 80}}}}}
  web: {containers: [{resources: {requests: {cpu: 200m}}}]}
  ask: ingress/web
  cause: Quota ResourceQuota
  says: 'Affects: Deployment {namespace}/web, Service {namespace}/web, ReplicaSet'

# Deletions

- name: a finalizer
  with:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/backup]}}
  then:
  - 'delete configmap held --wait=false'
  ask: configmap/held
  cause: Finalizer ConfigMap
  says: 'example.com/backup…kubectl patch configmap/held'

- name: a namespace with a finalizer inside
  with:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/backup]}}
  then:
  - 'delete namespace {namespace} --wait=false'
  ask: "namespace/{namespace}"
  cause: Finalizer ConfigMap
  says: '{namespace}/held is held by the finalizer example.com/backup'

- name: a claim in use
  with:
  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: "{namespace}"},
      spec: {storageClassName: "{namespace}", capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /nowhere}}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "{namespace}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}
  web: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  then:
  - 'wait pod -l app=web --for condition=PodScheduled'
  - 'delete pvc data --wait=false'
  ask: pvc/data
  cause: InUse PersistentVolumeClaim
  says: 'still used by the Pod {namespace}/web-'

# Nodes, and the API

- name: a drain that a budget blocks
  alone: true
  with:
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
  web: {}
  then:
  - 'rollout status deployment/web'
  - 'cordon {node}'
  ask: "node/{node}"
  cause: Budget PodDisruptionBudget
  says: 'needs 1 healthy pod, and has 1…Add a replica'

- name: a pod on a silent node
  alone: true
  with:
  - {apiVersion: v1, kind: Node, metadata: {name: silent}}
  web: {nodeName: silent, tolerations: [{operator: Exists}]}
  cause: NodeSilent Node
  says: 'Node silent has'

- name: an API whose server is gone
  alone: true
  with:
  - {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.gone.example.com},
      spec: {group: gone.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: gone}}}
  then:
  - 'wait apiservice v1.gone.example.com --for condition=Available=false'
  ask: apiservice/v1.gone.example.com
  cause: APIDown APIService, Missing Service
  says: 'v1.gone.example.com is not served'

- name: a namespace which that API holds
  alone: true
  only: upstream
  then:
  - 'delete namespace {namespace} --wait=false'
  ask: "ns/{namespace}"
  cause: APIDown APIService, Missing Service
  says: 'v1.gone.example.com is not served'
