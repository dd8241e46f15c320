- name: a user of the image, with its groups
  pod: {securityContext: {runAsUser: 1000}, containers: [{args: [id, env HOME, write /f x]}]}
  then: [{status: &done "Succeeded Completed:0", logs: "1000 2000 [2000 3000]\n/home/player\nwrite: permission denied"}]
- name: a container's user wins, and groups are added
  pod: {securityContext: {runAsUser: 1, supplementalGroups: [44], fsGroup: 55}, containers: [{args: [id], securityContext: {runAsUser: 7, runAsGroup: 8}}]}
  then: [{status: *done, logs: "7 8 [8 44 55]"}]
- name: runAsNonRoot refuses root
  pod: {securityContext: {runAsNonRoot: true}, containers: [{}]}
  then: [{status: Pending CreateContainerConfigError, event: "Failed: …runAsNonRoot"}]
- name: the default capabilities
  pod: {containers: [{args: [grep /proc/self/status CapEff, mount /m]}]}
  then: [{status: *done, logs: "CapEff: 00000000a80425fb\nmount: operation not permitted"}]
- name: capabilities dropped and added
  pod: {containers: [{args: [grep /proc/self/status CapBnd], securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}]}
  then: [{status: *done, logs: "CapBnd: 0000000000000400"}]
- name: no new privileges
  pod: {containers: [{args: [grep /proc/self/status NoNewPrivs], securityContext: {allowPrivilegeEscalation: false}}]}
  then: [{status: *done, logs: "NoNewPrivs: 1"}]
- name: a read-only root
  pod: {containers: [{args: [write /tmp/f x, write /etc/hosts x], securityContext: {readOnlyRootFilesystem: true}}]}
  then: [{status: *done, logs: "write: read-only file system…"}]
- name: masked and read-only paths
  pod: {containers: [{args: [cat /proc/keys, ls /sys/firmware, write /proc/sys/net/ipv4/ip_default_ttl 9]}]}
  then: [{status: *done, logs: "[]\nwrite: read-only file system"}]
- name: a safe sysctl
  pod: {securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: 2000 3000}]}, containers: [{args: [grep /proc/sys/net/ipv4/ip_local_port_range 2]}]}
  then: [{status: *done, logs: 2000 3000}]
- name: an unsafe sysctl
  pod: {securityContext: {sysctls: [{name: net.ipv4.ip_default_ttl, value: "9"}]}, containers: [{}]}
  then: [{status: Failed SysctlForbidden}]
- name: no seccomp unless it is asked for
  pod: {containers: [{args: [unshare]}]}
  then: [{status: *done, logs: unshared}]
- name: the default seccomp profile, in an image with no libc
  pod: {securityContext: {seccompProfile: {type: RuntimeDefault}}, containers: [{args: [unshare, wait]}]}
  then:
  - {status: Running Ready running, logs: "unshare: operation not permitted"}
  - {kubectl: [exec, pod, --, actor, unshare], prints: "unshare: operation not permitted"}
- name: a restricted pod
  pod:
    securityContext: {runAsNonRoot: true, runAsUser: 9, seccompProfile: {type: RuntimeDefault}}
    containers: [{args: [unshare, grep /proc/self/status CapEff], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
  then: [{status: *done, logs: "unshare: operation not permitted\nCapEff: 0000000000000000"}]
- name: seccomp for a user who may gain privileges
  pod: {securityContext: {runAsUser: 9, seccompProfile: {type: RuntimeDefault}}, containers: [{args: [unshare, grep /proc/self/status NoNewPrivs, grep /proc/self/status CapEff]}]}
  then: [{status: *done, logs: "unshare: operation not permitted\nNoNewPrivs: 0\nCapEff: 0000000000000000"}]
- name: a seccomp profile that is not there
  pod: {securityContext: {seccompProfile: {type: Localhost, localhostProfile: absent.json}}, containers: [{}]}
  then: [{status: Pending CreateContainerError, event: "Failed: …absent.json"}]
- name: limits are cgroups
  pod: {containers: [{args: [limit memory, limit cpu], resources: {limits: {memory: 64Mi, cpu: 500m}, requests: {cpu: 10m}}}]}
  then: [{status: *done, logs: "67108864\n50000", fields: {status.qosClass: Burstable}}]
- name: a guaranteed pod
  pod: {containers: [{args: [limit cpu], resources: {limits: {memory: 64Mi, cpu: 300m}}}]}
  then: [{status: *done, logs: "30000", fields: {status.qosClass: Guaranteed}}]
- name: a best-effort pod is the first to be killed
  pod: {containers: [{args: [cat /proc/self/oom_score_adj]}]}
  then: [{status: *done, logs: "1000", fields: {status.qosClass: BestEffort}}]
- name: too much memory
  pod: {containers: [{args: [sleep 1000, eat 100, wait], resources: {limits: {memory: 32Mi}}}]}
  then: [{status: "Failed OOMKilled:137"}]
- name: resizing in place
  except: [upstream] # whose kubelet cannot without cgroups for QoS classes
  pod: {containers: [{resources: &small {limits: {memory: 64Mi, cpu: 500m}, requests: {cpu: 10m}}}]}
  then:
  - {status: Running Ready running}
  - patch: {spec: {containers: [{name: main, resources: {limits: {memory: 96Mi, cpu: 700m}}}]}}
    of: resize
    fields: {status.containerStatuses.0.resources.limits.memory: 96Mi}
  - {kubectl: [exec, pod, --, actor, limit memory, limit cpu], prints: "100663296\n70000", status: Running Ready running}
  - patch: {spec: {containers: [{name: main, resources: {requests: {cpu: "900"}, limits: {cpu: "900"}}}]}}
    of: resize
    fields: {'status.conditions.#(type=="PodResizePending").reason': Infeasible}
- name: resizing with a restart
  except: [upstream]
  pod: {restartPolicy: Always, containers: [{args: [limit memory, wait], resources: *small, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]}
  then:
  - {status: Running Ready running}
  - {patch: {spec: {containers: [{name: main, resources: {limits: {memory: 96Mi}}}]}}, of: resize, status: Running Ready running+1, logs: "100663296"}
- name: a pod that does not fit
  pod: {nodeName: "{node}", containers: [{resources: {requests: {cpu: "900"}}}]}
  then: [{status: Failed OutOfcpu, event: OutOfcpu}]
- name: a pod that needs a device
  except: [upstream] # which starts it without one
  pod: {nodeName: "{node}", containers: [{resources: {limits: {example.com/gpu: "1"}}}]}
  then: [{status: Failed OutOfexample.com/gpu}]
- name: a pod for another node
  pod: {nodeName: "{node}", nodeSelector: {disk: punched-cards}, containers: [{}]}
  then: [{status: Failed NodeAffinity}]
- name: a privileged container
  only: vm
  pod: {containers: [{args: [mount /m, filesystem /m, stat /dev/kmsg], securityContext: {privileged: true}}]}
  then: [{status: *done, logs: "memory 1\n6… 0:0"}]
- name: any user may open its own output by name
  pod: {securityContext: {runAsUser: 1000}, containers: [{args: [write /dev/stdout by name]}]}
  then: [{status: *done, logs: by name}]
