apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: seeds, annotations: {note: a}}
spec:
  replicas: 3
  minReadySeconds: 5
  revisionHistoryLimit: 2
  progressDeadlineSeconds: 60
  selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: web}}
    spec: {restartPolicy: Always, containers: [{name: web, image: "web:1"}]}
status:
  observedGeneration: 1
  replicas: 3
  updatedReplicas: 2
  readyReplicas: 2
  availableReplicas: 1
  unavailableReplicas: 2
  collisionCount: 1
  conditions: [{type: Available, status: "True", reason: Enough, message: enough, lastUpdateTime: "2024-01-01T00:00:00Z", lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web, namespace: seeds}
spec:
  replicas: 3
  minReadySeconds: 5
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "web:1"}]}}
status:
  {observedGeneration: 1, replicas: 3, fullyLabeledReplicas: 3, readyReplicas: 2, availableReplicas: 1, conditions: [{type: ReplicaFailure, status: "False"}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web, namespace: seeds}
spec:
  replicas: 3
  minReadySeconds: 5
  selector: {app: web}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "web:1"}]}}
status:
  {observedGeneration: 1, replicas: 3, fullyLabeledReplicas: 3, readyReplicas: 2, availableReplicas: 1, conditions: [{type: ReplicaFailure, status: "False"}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: seeds}
spec:
  replicas: 3
  serviceName: db
  podManagementPolicy: Parallel
  minReadySeconds: 5
  revisionHistoryLimit: 2
  ordinals: {start: 1}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1", volumeMounts: [{name: data, mountPath: /data}]}]}}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
status:
  observedGeneration: 1
  replicas: 3
  readyReplicas: 2
  currentReplicas: 2
  updatedReplicas: 1
  availableReplicas: 1
  currentRevision: db-1
  updateRevision: db-2
  collisionCount: 1
  conditions: [{type: Fine, status: "True"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: seeds}
spec:
  minReadySeconds: 5
  revisionHistoryLimit: 2
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}}
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {nodeSelector: {disk: fast}, containers: [{name: agent, image: "agent:1"}]}}
status:
  observedGeneration: 1
  currentNumberScheduled: 3
  numberMisscheduled: 1
  desiredNumberScheduled: 4
  numberReady: 2
  updatedNumberScheduled: 1
  numberAvailable: 2
  numberUnavailable: 2
  collisionCount: 1
  conditions: [{type: Fine, status: "True"}]
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: db-1, namespace: seeds}, revision: 1, data: {spec: {a: b}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed, namespace: seeds}
spec:
  parallelism: 2
  completions: 6
  completionMode: Indexed
  activeDeadlineSeconds: 600
  backoffLimit: 10
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  ttlSecondsAfterFinished: 60
  podReplacementPolicy: Failed
  managedBy: example.com/queue
  successPolicy: {rules: [{succeededIndexes: "0-2,4", succeededCount: 2}]}
  podFailurePolicy:
    rules:
    - {action: FailIndex, onExitCodes: {containerName: work, operator: In, values: [1, 2]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template: {spec: {restartPolicy: Never, containers: [{name: work, image: "work:1"}]}}
status:
  startTime: "2024-01-01T00:00:00Z"
  active: 2
  ready: 1
  terminating: 1
  succeeded: 2
  failed: 1
  completedIndexes: "0,1"
  failedIndexes: "3"
  uncountedTerminatedPods: {succeeded: [a], failed: [b]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: finished, namespace: seeds}
spec:
  manualSelector: true
  selector: {matchLabels: {job: finished}}
  template: {metadata: {labels: {job: finished}}, spec: {restartPolicy: OnFailure, containers: [{name: work, image: "work:1"}]}}
status:
  startTime: "2024-01-01T00:00:00Z"
  completionTime: "2024-01-01T00:01:00Z"
  succeeded: 1
  conditions:
  - {type: SuccessCriteriaMet, status: "True"}
  - {type: Complete, status: "True", reason: CompletionsReached, message: done, lastProbeTime: "2024-01-01T00:01:00Z", lastTransitionTime: "2024-01-01T00:01:00Z"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: suspended, namespace: seeds}
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, nodeSelector: {disk: fast}, containers: [{name: work, image: "work:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: seeds}
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  startingDeadlineSeconds: 60
  concurrencyPolicy: Forbid
  suspend: false
  successfulJobsHistoryLimit: 2
  failedJobsHistoryLimit: 2
  jobTemplate:
    metadata: {labels: {job: nightly}}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: work, image: "work:1"}]}}}
status:
  active: [{apiVersion: batch/v1, kind: Job, namespace: seeds, name: nightly-1}]
  lastScheduleTime: "2024-01-01T03:00:00Z"
  lastSuccessfulTime: "2024-01-01T03:01:00Z"
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: first-version, namespace: seeds}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 5, targetCPUUtilizationPercentage: 70}
status: {observedGeneration: 1, lastScaleTime: "2024-01-01T00:00:00Z", currentReplicas: 2, desiredReplicas: 3, currentCPUUtilizationPercentage: 90}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: second-version, namespace: seeds}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
  - {type: ContainerResource, containerResource: {name: memory, container: web, target: {type: AverageValue, averageValue: 1Gi}}}
  - {type: Pods, pods: {metric: {name: requests, selector: {matchLabels: {verb: get}}}, target: {type: AverageValue, averageValue: "10"}}}
  - {type: Object, object: {describedObject: {apiVersion: v1, kind: Service, name: web}, metric: {name: hits}, target: {type: Value, value: 1k}}}
  - {type: External, external: {metric: {name: queue}, target: {type: Value, value: "30"}}}
  behavior:
    scaleUp: {stabilizationWindowSeconds: 10, selectPolicy: Max, policies: [{type: Pods, value: 2, periodSeconds: 15}]}
    scaleDown: {policies: [{type: Percent, value: 10, periodSeconds: 60}]}
status:
  currentReplicas: 2
  desiredReplicas: 3
  conditions: [{type: AbleToScale, status: "True", reason: Ready}]
  currentMetrics:
  - {type: Resource, resource: {name: cpu, current: {averageUtilization: 90, averageValue: "1"}}}
  - {type: ContainerResource, containerResource: {name: memory, container: web, current: {averageValue: 2Gi}}}
  - {type: Pods, pods: {metric: {name: requests}, current: {averageValue: "5"}}}
  - {type: Object, object: {describedObject: {kind: Service, name: web}, metric: {name: hits}, current: {value: "5"}}}
  - {type: External, external: {metric: {name: queue}, current: {value: "5"}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: seeds}
spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}, unhealthyPodEvictionPolicy: AlwaysAllow}
status:
  observedGeneration: 1
  disruptionsAllowed: 1
  currentHealthy: 3
  desiredHealthy: 2
  expectedPods: 3
  disruptedPods: {web-1: "2024-01-01T00:00:00Z"}
  conditions: [{type: DisruptionAllowed, status: "True", reason: SufficientPods, message: fine, observedGeneration: 1, lastTransitionTime: "2024-01-01T00:00:00Z"}]
