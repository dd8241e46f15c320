- name: a ConfigMap that changes
  with: [&settings {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red, size: "9"}}]
  pod:
    containers: [{args: [ls /v, cat /v/colour, write /v/colour x, await /v/colour blue, cat /v/size], volumeMounts: &v [{name: v, mountPath: /v}]}]
    volumes: &config [{name: v, configMap: {name: settings}}]
  then:
  - {logs: "[colour size]\nred\nwrite: read-only file system"}
  - {apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}}
  # Upstream looks again only after a minute, or when the pod changes.
  - {kubectl: [annotate, pod, pod, again=1], prints: pod/pod annotated}
  - {status: &done "Succeeded Completed:0", logs: "…system\ncat: no such file or directory"}
- name: a missing ConfigMap, until it is made
  pod: {containers: [{args: [cat /v/colour], volumeMounts: *v}], volumes: *config}
  then:
  - {status: Pending ContainerCreating, event: 'FailedMount: …"settings" not found'}
  - {apply: *settings, status: *done, logs: red}
- name: items and modes
  with: [*settings]
  pod:
    containers: [{args: [ls /v, stat /v/deep/c, stat /v/s], volumeMounts: *v}]
    volumes: [{name: v, configMap: {name: settings, defaultMode: 0440, items: [{key: colour, path: deep/c, mode: 0400}, {key: size, path: s}]}}]
  then: [{status: *done, logs: "[deep s]\n400 0:0\n440 0:0"}]
- name: an optional source that is absent
  pod: {containers: [{args: [ls /v], volumeMounts: *v}], volumes: [{name: v, secret: {secretName: absent, optional: true}}]}
  then: [{status: *done, logs: "[]"}]
- name: a Secret lies in memory
  with: [&login {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: sesame}}]
  pod: {containers: [{args: [cat /v/password, filesystem /v], volumeMounts: *v}], volumes: [{name: v, secret: {secretName: login}}]}
  then: [{status: *done, logs: "sesame\nmemory…"}]
- name: a projection
  with: [*settings, *login]
  pod:
    containers: [{args: [ls /v, cat /v/token], volumeMounts: *v}]
    volumes: [{name: v, projected: {sources: [{secret: {name: login}}, {configMap: {name: settings}}, {serviceAccountToken: {path: token, audience: vault}}]}}]
  then: [{status: *done, logs: "[colour password size token]\neyJ….….…"}]
- name: the account's files
  pod: {containers: [{args: [ls /var/run/secrets/kubernetes.io/serviceaccount, cat /var/run/secrets/kubernetes.io/serviceaccount/namespace]}]}
  then: [{status: *done, logs: "[ca.crt namespace token]\n{namespace}"}]
- name: no account's files
  pod: {automountServiceAccountToken: false, containers: [{args: [stat /var/run/secrets]}]}
  then: [{status: *done, logs: "stat: no such file or directory"}]
- name: the downward API follows the labels
  pod:
    containers: [{args: [cat /v/labels, await /v/labels tier, cat /v/labels], volumeMounts: *v}]
    volumes: [{name: v, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]
  then:
  - {logs: app="pod"}
  - {patch: {metadata: {labels: {tier: 'a-b'}}}, status: *done, logs: "app=\"pod\"\napp=\"pod\"\ntier=\"a-b\""}
- name: an emptyDir on disk
  pod: {containers: [{args: [stat /v, filesystem /v], volumeMounts: *v}], volumes: &scratch [{name: v}]}
  then: [{status: *done, logs: "777 0:0\ndisk"}]
- name: an emptyDir in memory
  pod: {containers: [{args: [filesystem /v, fill /v/f 5], volumeMounts: *v}], volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: 4Mi}}]}
  then: [{status: *done, logs: "memory 4\nfill: no space left on device"}]
- name: a read-only hostPath
  pod:
    containers: [{args: [cat /v/greeting, write /v/f x], volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]
    volumes: [{name: v, hostPath: {path: "{home}", type: Directory}}]
  then: [{status: *done, logs: "from the host\nwrite: read-only file system"}]
- name: a hostPath that is made
  pod: {containers: [{args: [stat /v], volumeMounts: *v}], volumes: [{name: v, hostPath: {path: "{home}/a/b", type: DirectoryOrCreate}}]}
  then: [{status: *done, logs: "755 0:0"}]
- name: a hostPath of the wrong type
  pod: {containers: [{volumeMounts: *v}], volumes: [{name: v, hostPath: {path: "{home}", type: File}}]}
  then: [{status: Pending ContainerCreating, event: "FailedMount: …is not "}]
- name: a subPath to a file
  with: [*settings]
  pod: {containers: [{args: [cat /etc/colour, grep /etc/group troupe], volumeMounts: [{name: v, mountPath: /etc/colour, subPath: colour}]}], volumes: *config}
  then: [{status: *done, logs: "red\ntroupe:x:3000:player"}]
- name: a subPath from variables
  pod:
    containers:
    - args: [write /part/f x, ls /v/pod/logs]
      env: [{name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /part, subPathExpr: $(NAME)/logs}]
    volumes: *scratch
  then: [{status: *done, logs: "[f]"}]
- name: a subPath does not follow a link out of its volume
  pod:
    initContainers: [{args: ["link {home} /v/out"], volumeMounts: *v}]
    containers: [{args: [cat /v/greeting], volumeMounts: [{name: v, mountPath: /v, subPath: out}]}]
    volumes: *scratch
  then: [{status: "Pending Completed:0 CreateContainerConfigError"}]
- name: a mount within a mount
  with: [*settings]
  pod:
    containers: [{args: [cat /v/inner/colour], volumeMounts: [{name: inner, mountPath: /v/inner}, {name: v, mountPath: /v}]}]
    volumes: [{name: v}, {name: inner, configMap: {name: settings}}]
  then: [{status: *done, logs: red}]
- name: fsGroup
  with: [*login]
  pod:
    securityContext: {runAsUser: 5, runAsGroup: 6, fsGroup: 7}
    containers: [{args: [write /v/f x, stat /v, stat /v/f, stat /s/password, cat /s/password], volumeMounts: [{name: v, mountPath: /v}, {name: s, mountPath: /s}]}]
    volumes: [{name: v}, {name: s, secret: {secretName: login, defaultMode: 0400}}]
  then: [{status: *done, logs: "2777 0:7\n644 5:7\n440 0:7\nsesame"}]
- name: a local volume through a claim
  with:
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: "{namespace}"}
    spec:
      storageClassName: "{namespace}"
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      local: {path: "{home}"}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: ["{node}"]}]}]}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "{namespace}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  pod: {containers: [{args: [cat /v/greeting], volumeMounts: *v}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}
  then: [{status: *done, logs: from the host}]
- name: a generic ephemeral volume of the default class
  except: [upstream] # which has no such class
  pod:
    containers: [{args: [write /v/f kept, cat /v/f], volumeMounts: *v}]
    volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]
  then: [{status: *done, logs: kept}]
- name: a CSI volume says what the node lacks
  pod: {containers: [{volumeMounts: *v}], volumes: [{name: v, csi: {driver: absent.example.com}}]}
  then: [{status: Pending ContainerCreating, event: "FailedMount: …absent.example.com"}]
- name: a mount propagates between containers
  only: vm
  pod:
    containers:
    - {args: [await /v/inner/f seen, filesystem /v/inner, wait], volumeMounts: [{name: v, mountPath: /v, mountPropagation: HostToContainer}]}
    - {args: [mount /v/inner, write /v/inner/f seen, wait], securityContext: {privileged: true}, volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional}]}
    volumes: *scratch
  then: [{status: Running Ready running running, logs: memory 1}]
