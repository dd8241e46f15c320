apiVersion: v1
kind: Pod
metadata: {name: plain, namespace: seeds, labels: {app: web}}
spec:
  containers: [{name: web, image: "web:1"}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: containers, namespace: seeds}
spec:
  serviceAccountName: runner
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 20
  activeDeadlineSeconds: 600
  resourceClaims: [{name: gpu, resourceClaimName: gpu}, {name: nic, resourceClaimTemplateName: nic}]
  volumes:
  - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
  - {name: block, persistentVolumeClaim: {claimName: block, readOnly: true}}
  initContainers:
  - {name: setup, image: setup, command: [sh], resources: {limits: {cpu: "1"}}}
  - name: sidecar
    image: "sidecar:latest"
    restartPolicy: Always
    ports: [{containerPort: 9000}]
    readinessProbe: {tcpSocket: {port: 9000}}
    lifecycle: {preStop: {sleep: {seconds: 5}}}
  containers:
  - name: web
    image: "registry.example/web:1"
    imagePullPolicy: Never
    command: [/web]
    args: [--port, "$(PORT)"]
    workingDir: /srv
    stdin: true
    stdinOnce: true
    tty: true
    terminationMessagePath: /tmp/end
    terminationMessagePolicy: FallbackToLogsOnError
    ports:
    - {name: http, containerPort: 8080, hostPort: 80, hostIP: 127.0.0.1, protocol: TCP}
    - {name: dns, containerPort: 53, protocol: UDP}
    envFrom:
    - {prefix: APP_, configMapRef: {name: settings, optional: true}}
    - {secretRef: {name: keys, optional: false}}
    env:
    - {name: PORT, value: "8080"}
    - {name: POD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
    - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
    - {name: MEMORY, valueFrom: {resourceFieldRef: {containerName: web, resource: limits.memory, divisor: 1Mi}}}
    - {name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode, optional: true}}}
    - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key, optional: true}}}
    resources:
      requests: {cpu: 100m, memory: 64Mi, ephemeral-storage: 1Gi, example.com/widget: "2", hugepages-2Mi: 4Mi}
      limits: {cpu: "1", memory: 128Mi, example.com/widget: "2", hugepages-2Mi: 4Mi}
      claims: [{name: gpu, request: first}]
    resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}, {resourceName: memory, restartPolicy: RestartContainer}]
    volumeMounts:
    - {name: scratch, mountPath: /scratch, subPath: web, readOnly: true, recursiveReadOnly: IfPossible, mountPropagation: None}
    - {name: scratch, mountPath: /own, subPathExpr: "$(POD)"}
    volumeDevices: [{name: block, devicePath: /dev/block}]
    livenessProbe:
      httpGet: {path: /live, port: http, host: localhost, scheme: HTTPS, httpHeaders: [{name: X-Probe, value: live}]}
      initialDelaySeconds: 1
      timeoutSeconds: 2
      periodSeconds: 3
      successThreshold: 1
      failureThreshold: 4
      terminationGracePeriodSeconds: 5
    readinessProbe: {grpc: {port: 8081, service: web}, successThreshold: 2}
    startupProbe: {exec: {command: [/ready]}}
    lifecycle:
      postStart: {exec: {command: [/warm]}}
      preStop: {httpGet: {port: 8080}}
  - name: second
    image: "second@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
    livenessProbe: {tcpSocket: {port: 81, host: localhost}}
    lifecycle: {postStart: {tcpSocket: {port: 81}}}
---
apiVersion: v1
kind: Pod
metadata: {name: running, namespace: seeds}
spec:
  nodeName: node-1
  readinessGates: [{conditionType: example.com/balanced}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
  volumes: [{name: data, emptyDir: {}}]
  initContainers: [{name: setup, image: "setup:1"}]
  containers:
  - name: web
    image: "web:1"
    resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: "1", memory: 128Mi}}
    resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
  - {name: crashing, image: "crash:1"}
  ephemeralContainers:
  - name: debug
    image: "debug:1"
    targetContainerName: web
    command: [sh]
    env: [{name: A, value: b}]
    volumeMounts: [{name: data, mountPath: /data}]
    securityContext: {runAsUser: 1}
status:
  phase: Running
  observedGeneration: 1
  qosClass: Burstable
  message: fine
  startTime: "2024-01-01T00:00:00Z"
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}, {ip: "2001:db8::1"}]
  podIP: 198.51.100.7
  podIPs: [{ip: 198.51.100.7}, {ip: "2001:db8:1::7"}]
  resourceClaimStatuses: [{name: gpu, resourceClaimName: running-gpu}]
  conditions:
  - {type: Ready, status: "False", reason: ContainersNotReady, message: crashing, observedGeneration: 1, lastProbeTime: "2024-01-01T00:00:00Z", lastTransitionTime: "2024-01-01T00:00:00Z"}
  - {type: example.com/balanced, status: "True"}
  initContainerStatuses:
  - {name: setup, image: "setup:1", imageID: setup, ready: true, restartCount: 0, state: {terminated: {exitCode: 0, reason: Completed}}}
  containerStatuses:
  - name: web
    image: "web:1"
    imageID: web
    containerID: "proa://1"
    ready: true
    started: true
    restartCount: 0
    state: {running: {startedAt: "2024-01-01T00:00:00Z"}}
    allocatedResources: {cpu: 100m}
    resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: "1", memory: 128Mi}}
    volumeMounts: [{name: data, mountPath: /data, readOnly: true, recursiveReadOnly: Disabled}]
    user: {linux: {uid: 1, gid: 2, supplementalGroups: [3]}}
  - name: crashing
    image: "crash:1"
    imageID: crash
    ready: false
    restartCount: 3
    state: {waiting: {reason: CrashLoopBackOff, message: waiting}}
    lastState:
      terminated: {exitCode: 137, signal: 9, reason: Error, message: killed, containerID: "proa://2", startedAt: "2024-01-01T00:00:00Z", finishedAt: "2024-01-01T00:01:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: initializing, namespace: seeds}
spec:
  nodeName: node-1
  restartPolicy: Never
  initContainers: [{name: first, image: "a:1"}, {name: second, image: "a:1"}]
  containers: [{name: job, image: "a:1", resources: {limits: {cpu: "1", memory: 1Gi}}}]
status:
  phase: Pending
  initContainerStatuses:
  - {name: first, image: "a:1", imageID: a, ready: true, restartCount: 0, state: {terminated: {exitCode: 0}}}
  - {name: second, image: "a:1", imageID: a, ready: false, restartCount: 0, state: {running: {}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: placed
  namespace: seeds
  labels: {app: web, revision: "1"}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "10"}
spec:
  containers: [{name: web, image: "web:1"}]
  automountServiceAccountToken: false
  schedulerName: other
  priorityClassName: high
  runtimeClassName: sandbox
  schedulingGates: [{name: example.com/quota}]
  nodeSelector: {disk: fast}
  tolerations:
  - {key: spot, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 60}
  - {operator: Exists, effect: NoSchedule}
  topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}},
     matchLabelKeys: [revision], nodeAffinityPolicy: Honor, nodeTaintsPolicy: Ignore}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a, b]}, {key: cores, operator: Gt, values: ["4"]}, {key: old, operator: DoesNotExist}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [node-9]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 10, preference: {matchExpressions: [{key: rack, operator: In, values: [r1]}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector: {matchExpressions: [{key: app, operator: In, values: [cache]}]}
        namespaces: [seeds]
        namespaceSelector: {matchLabels: {team: a}}
        topologyKey: zone
        matchLabelKeys: [revision]
        mismatchLabelKeys: [tenant]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: rack, labelSelector: {matchLabels: {app: db}}}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {topologyKey: zone}}]
status:
  phase: Pending
  conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]
---
apiVersion: v1
kind: Pod
metadata: {name: secured, namespace: seeds}
spec:
  os: {name: linux}
  hostUsers: false
  shareProcessNamespace: true
  enableServiceLinks: false
  imagePullSecrets: [{name: pull}]
  hostname: web-0
  subdomain: web
  setHostnameAsFQDN: true
  hostAliases: [{ip: 192.0.2.9, hostnames: [db.example]}]
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [svc.example], options: [{name: ndots, value: "2"}]}
  resources: {requests: {cpu: "1"}, limits: {cpu: "2", memory: 1Gi}}
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    runAsNonRoot: true
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [3000]
    supplementalGroupsPolicy: Strict
    seLinuxChangePolicy: Recursive
    seLinuxOptions: {user: u, role: r, type: t, level: "s0:c1"}
    sysctls: [{name: net.ipv4.ip_local_port_range, value: "1024 65535"}]
    seccompProfile: {type: Localhost, localhostProfile: profiles/web.json}
    appArmorProfile: {type: RuntimeDefault}
  containers:
  - name: web
    image: "web:1"
    resources: {requests: {cpu: 500m, memory: 64Mi}}
    securityContext:
      capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
      privileged: false
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      runAsUser: 1001
      runAsGroup: 1001
      runAsNonRoot: true
      procMount: Unmasked
      seLinuxOptions: {level: "s0:c2"}
      seccompProfile: {type: RuntimeDefault}
      appArmorProfile: {type: Localhost, localhostProfile: web}
---
apiVersion: v1
kind: Pod
metadata:
  name: host
  namespace: seeds
  annotations: {container.apparmor.security.beta.kubernetes.io/agent: runtime/default}
spec:
  hostNetwork: true
  hostPID: true
  hostIPC: true
  dnsPolicy: ClusterFirstWithHostNet
  securityContext: {sysctls: [{name: vm.swappiness, value: "1"}]}
  volumes: [{name: root, hostPath: {path: /var, type: Directory}}]
  containers:
  - name: agent
    image: "agent:1"
    ports: [{containerPort: 9100}]
    securityContext: {privileged: true}
    volumeMounts: [{name: root, mountPath: /host, mountPropagation: Bidirectional}]
---
apiVersion: v1
kind: Pod
metadata: {name: windows, namespace: seeds}
spec:
  os: {name: windows}
  hostNetwork: true
  securityContext:
    windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM', gmsaCredentialSpecName: account, gmsaCredentialSpec: "{}"}
  containers: [{name: agent, image: "agent:1", securityContext: {windowsOptions: {hostProcess: true}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: limited, namespace: limited}
spec:
  initContainers: [{name: setup, image: "setup:1"}]
  containers: [{name: web, image: "web:1", resources: {requests: {cpu: 200m, memory: 64Mi}, limits: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: volumes, namespace: seeds}
spec:
  containers: [{name: web, image: "web:1"}]
  volumes:
  - {name: settings, configMap: {name: settings, defaultMode: 420, optional: true, items: [{key: mode, path: app/mode, mode: 256}]}}
  - {name: keys, secret: {secretName: keys, defaultMode: 256, optional: true, items: [{key: key, path: key}]}}
  - name: self
    downwardAPI:
      defaultMode: 420
      items:
      - {path: labels, mode: 420, fieldRef: {fieldPath: metadata.labels}}
      - {path: cpu, resourceFieldRef: {containerName: web, resource: requests.cpu, divisor: 1m}}
  - name: all
    projected:
      defaultMode: 420
      sources:
      - {secret: {name: keys, optional: true, items: [{key: key, path: key}]}}
      - {configMap: {name: settings, optional: true, items: [{key: mode, path: mode}]}}
      - {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
      - {serviceAccountToken: {path: token, audience: vault, expirationSeconds: 3600}}
  - name: temporary
    ephemeral:
      volumeClaimTemplate:
        metadata: {labels: {app: web}}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - {name: csi, csi: {driver: disks.example.com, readOnly: true, fsType: ext4, volumeAttributes: {size: small}, nodePublishSecretRef: {name: keys}}}
  - {name: nfs, nfs: {server: nfs.example, path: /export, readOnly: true}}
  - name: iscsi
    iscsi: {targetPortal: "192.0.2.4:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1, iscsiInterface: default, fsType: ext4, portals: ["192.0.2.5"],
            chapAuthDiscovery: true, chapAuthSession: true, secretRef: {name: keys}, initiatorName: "iqn.2001-04.com.example:host"}
  - {name: fc, fc: {targetWWNs: ["500a0982991b8dc5"], lun: 2, fsType: ext4}}
---
apiVersion: v1
kind: Pod
metadata: {name: old-volumes, namespace: seeds}
spec:
  automountServiceAccountToken: false
  containers: [{name: web, image: "web:1"}]
  volumes:
  - {name: gce, gcePersistentDisk: {pdName: disk, partition: 1}}
  - {name: ebs, awsElasticBlockStore: {volumeID: vol-1, partition: 1}}
  - {name: git, gitRepo: {repository: "https://git.example/a", directory: a}}
  - {name: gluster, glusterfs: {endpoints: gluster, path: a}}
  - {name: rbd, rbd: {monitors: ["192.0.2.6:6789"], image: a}}
  - {name: flex, flexVolume: {driver: example/flex, options: {a: b}}}
  - {name: cinder, cinder: {volumeID: a, secretRef: {name: keys}}}
  - {name: ceph, cephfs: {monitors: ["192.0.2.6:6789"]}}
  - {name: flocker, flocker: {datasetName: a}}
  - {name: azure-file, azureFile: {secretName: keys, shareName: a}}
  - {name: azure-disk, azureDisk: {diskName: a, diskURI: "https://blob.example/a.vhd"}}
  - {name: vsphere, vsphereVolume: {volumePath: a}}
  - {name: quobyte, quobyte: {registry: "registry.example:7861", volume: a, tenant: t}}
  - {name: photon, photonPersistentDisk: {pdID: a}}
  - {name: portworx, portworxVolume: {volumeID: a}}
  - {name: scaleio, scaleIO: {gateway: "https://gateway.example", system: a, volumeName: a, secretRef: {name: keys}}}
  - {name: storageos, storageos: {volumeName: a, volumeNamespace: b, secretRef: {name: keys}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: web, namespace: seeds}
template:
  metadata: {labels: {app: web}, annotations: {note: a}}
  spec: {containers: [{name: web, image: "web:1", resources: {limits: {cpu: "1"}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: mirror, namespace: seeds, annotations: {kubernetes.io/config.mirror: a}}
spec: {nodeName: node-1, containers: [{name: web, image: "web:1"}]}
status: {phase: Failed, reason: Evicted, message: out of memory}
