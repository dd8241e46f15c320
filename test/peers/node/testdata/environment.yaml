- name: the image's own command
  pod: {containers: [{}]}
  then: [{status: Running Ready running, logs: as the image says}]
- name: args replace the image's CMD
  pod: {containers: [{args: [say replaced]}]}
  then: [{status: &done "Succeeded Completed:0", logs: replaced}]
- name: a command drops the image's CMD
  pod: {containers: [{command: [actor]}]}
  then: [{status: *done, logs: ""}]
- name: references expand unless they are escaped
  pod: {containers: [{args: [say $(B) $$(B) $(C)], env: [{name: A, value: one}, {name: B, value: $(A)-two}]}]}
  then: [{status: *done, logs: one-two $(B) $(C)}]
- name: the image's variables and the default PATH
  pod: {containers: [{args: [env FROM_IMAGE PATH HOSTNAME HOME]}]}
  then: [{status: *done, logs: "a=b /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin pod /root"}]
- name: the pod's variables win over the image's
  pod: {containers: [{args: [env FROM_IMAGE, pwd], workingDir: /new/place, env: [{name: FROM_IMAGE, value: pod}]}]}
  then: [{status: *done, logs: "pod\n/new/place"}]
- name: variables from ConfigMaps and Secrets
  with:
  - &settings {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {COLOUR: red, SIZE: "9"}}
  - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: sesame}}
  pod:
    containers:
    - args: [env X_COLOUR X_SIZE WORD MAYBE]
      envFrom: [{prefix: X_, configMapRef: {name: settings}}, {secretRef: {name: absent, optional: true}}]
      env:
      - {name: X_SIZE, value: "10"}
      - {name: WORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
      - {name: MAYBE, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}
  then: [{status: *done, logs: red 10 sesame unset}]
- name: a missing ConfigMap, until it is made
  pod: {containers: [{args: [env COLOUR], envFrom: [{configMapRef: {name: settings}}]}]}
  then:
  - {status: Pending CreateContainerConfigError, event: 'Failed: …"settings" not found'}
  - {apply: *settings, status: *done, logs: red}
- name: a missing key
  with: [*settings]
  pod: {containers: [{env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: SHAPE}}}]}]}
  then: [{status: Pending CreateContainerConfigError, event: "Failed: …SHAPE"}]
- name: the downward API in variables
  pod:
    containers:
    - args: [env NAME APP NODE MEMORY CPU]
      resources: {limits: {memory: 64Mi, cpu: 900m}, requests: {cpu: 10m}}
      env:
      - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['mood']"}}}
      - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
      - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
      - {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
  then: [{status: *done, logs: "pod calm {node} 64 1"}]
- name: the addresses are known before the environment is built
  pod:
    containers:
    - args: [serve 80, "get http://$(POD)/etc/hostname", grep /etc/hosts $(POD), env HOST]
      env: [{name: POD, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
  then: [{status: *done, logs: "pod\n10.…pod\n1….….….…"}]
- name: variables of Services
  with: [&store {apiVersion: v1, kind: Service, metadata: {name: my-store}, spec: {ports: [{name: sql, port: 5432}]}}]
  pod: {containers: [{args: [env MY_STORE_SERVICE_PORT_SQL MY_STORE_PORT KUBERNETES_SERVICE_PORT]}]}
  then: [{status: *done, logs: "5432 tcp://10.…:5432 443"}]
- name: no variables of Services
  with: [*store]
  pod: {enableServiceLinks: false, containers: [{args: [env MY_STORE_PORT KUBERNETES_SERVICE_PORT]}]}
  then: [{status: *done, logs: unset 443}]
- name: a host name and aliases
  pod: {hostname: alpha, hostAliases: [{ip: 192.0.2.1, hostnames: [one, two]}], containers: [{args: [hostname, grep /etc/hosts 192.0.2.1]}]}
  then: [{status: *done, logs: "alpha\n192.0.2.1 one two"}]
- name: resolv.conf from dnsConfig
  pod:
    dnsPolicy: None
    dnsConfig: {nameservers: [192.0.2.53], searches: [example.test], options: [{name: ndots, value: "2"}]}
    containers: [{args: [grep /etc/resolv.conf nameserver, grep /etc/resolv.conf search, grep /etc/resolv.conf options]}]
  then: [{status: *done, logs: "nameserver 192.0.2.53\nsearch example.test\noptions ndots:2"}]
- name: the host's network
  pod: {hostNetwork: true, containers: [{args: [serve 18080, "get http://$(HOST):18080/say/through-the-host"], env: [{name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]}]}
  then: [{status: *done, logs: through-the-host}]
- name: a host port
  pod:
    containers:
    - args: [serve 80, "get http://$(HOST):18081/etc/hostname"]
      ports: [{containerPort: 80, hostPort: 18081}]
      env: [{name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
  then: [{status: *done, logs: pod}]
- name: containers do not see each other's processes
  pod: {initContainers: [&neighbour {restartPolicy: Always, args: [say the-neighbour, wait]}], containers: [{args: [ps the-neighbour, wait]}]}
  then: [{status: Running Ready running running, logs: "false"}]
- name: unless they share them
  pod: {shareProcessNamespace: true, initContainers: [*neighbour], containers: [{args: [ps the-neighbour, wait]}]}
  then: [{status: Running Ready running running, logs: "true"}]
- name: they share /dev/shm
  pod: {initContainers: [{args: [write /dev/shm/f shared]}], containers: [{args: [cat /dev/shm/f, filesystem /dev/shm]}]}
  then: [{status: "Succeeded Completed:0 Completed:0", logs: "shared\nmemory 64"}]
- name: in-cluster configuration
  except: [upstream] # whose API server listens only on loopback here
  with: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}]
  pod: {serviceAccountName: robot, containers: [{args: [api]}]}
  then: [{status: *done, logs: "system:serviceaccount:{namespace}:robot"}]
- name: the host's processes and IPC
  only: vm
  pod: {hostPID: true, hostIPC: true, containers: [{args: [ps /data, cat /proc/2/comm]}]}
  then: [{status: *done, logs: "true\nkthreadd"}]
