# The life of a pod. scenario_test.go explains the fields, and test/actor the arguments.
- name: a crash loop backs off
  pod: {restartPolicy: Always, containers: [{args: [say crashing, exit 2]}]}
  then:
  - {status: Running CrashLoopBackOff+1, event: "BackOff: Back-off restarting failed container main"}
  - {logs: crashing, options: {previous: true}, fields: {status.containerStatuses.0.lastState.terminated.exitCode: "2"}}
- name: Always restarts a success too
  pod:
    restartPolicy: Always
    containers: [{args: [once /v/ran 0, wait], volumeMounts: &v [{name: v, mountPath: /v}]}]
    volumes: &scratch [{name: v}]
  then: [{status: Running Ready running+1}]
- name: success
  pod: {containers: [{args: [say out]}]}
  then: [{status: "Succeeded Completed:0", logs: out, event: "Started: Started container main"}]
- name: failure
  pod: {containers: [{args: [warn err, exit 7]}]}
  then: [{status: "Failed Error:7", logs: err}]
- name: OnFailure restarts until success
  pod: {restartPolicy: OnFailure, containers: [{args: [once /v/ran 3, say second], volumeMounts: *v}], volumes: *scratch}
  then: [{status: "Succeeded Completed:0+1", logs: second}]
- name: one of two has ended
  pod: {containers: [{args: [wait]}, {args: [exit 1]}]}
  then: [{status: "Running running Error:1"}]
- name: init containers run in order
  pod:
    initContainers: [{args: [sleep 200, write /v/f first], volumeMounts: *v}, {args: [write /v/f second], volumeMounts: *v}]
    containers: [{args: [cat /v/f], volumeMounts: *v}]
    volumes: *scratch
  then: [{status: "Succeeded Completed:0 Completed:0 Completed:0", logs: "first\nsecond"}]
- name: an init container holds the pod
  pod: {initContainers: [{args: [say preparing, wait]}], containers: [{}]}
  then: [{status: Pending running PodInitializing, logs: preparing, options: {container: init}}]
- name: a failed init container fails a pod that never restarts
  pod: {initContainers: [{args: [exit 4]}], containers: [{}]}
  then: [{status: "Failed Error:4 PodInitializing"}]
- name: a failed init container is tried again
  pod: {restartPolicy: Always, initContainers: [{args: [once /v/ran 3], volumeMounts: *v}], containers: [{}], volumes: *scratch}
  then: [{status: "Running Ready Completed:0+1 running"}]
- name: a sidecar serves the pod and ends with it
  pod:
    initContainers: [{restartPolicy: Always, args: [serve 80, wait, say last], startupProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 60}}]
    containers: [{args: ["get http://127.0.0.1/etc/hostname"]}]
  then: [{status: "Succeeded Completed:0 Completed:0", logs: pod}, {logs: last, options: {container: init}}]
- name: sidecars stop after the others
  pod:
    terminationGracePeriodSeconds: 60
    initContainers: [{restartPolicy: Always, args: [wait, need /v/f], volumeMounts: *v}]
    containers: [{args: [say up, wait, sleep 500, write /v/f main has gone], volumeMounts: *v}]
    volumes: *scratch
  then:
  - {status: Running Ready running running, logs: up}
  - {delete: true, status: "Succeeded Completed:0 Completed:0"}
- name: readiness by HTTP comes and goes
  pod: {containers: [{args: [serve 80, wait], ports: [{name: web, containerPort: 80}], readinessProbe: {httpGet: {path: /tmp/ok, port: web}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 20}}]}
  then:
  - {status: Running running, event: "Unhealthy: Readiness probe failed…404"}
  - {kubectl: [exec, pod, --, actor, write /tmp/ok], status: Running Ready running}
  - {kubectl: [exec, pod, --, actor, remove /tmp/ok], status: Running running}
- name: readiness by gRPC
  pod: {containers: [{args: [serve 90, wait], readinessProbe: {grpc: {port: 90}, periodSeconds: 1}}]}
  then: [{status: Running Ready running}]
- name: readiness by exec
  pod: {containers: [{args: [write /tmp/ok, wait], readinessProbe: {exec: {command: [actor, need /tmp/ok]}, periodSeconds: 1, timeoutSeconds: 20}}]}
  then: [{status: Running Ready running}]
- name: a failed liveness probe ends the container
  pod: {containers: [{args: [wait, exit 9], livenessProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 3, periodSeconds: 1, failureThreshold: 1}}], terminationGracePeriodSeconds: 30}
  then: [{status: "Failed Error:9", event: "Unhealthy: Liveness probe failed"}]
- name: a startup probe holds the others back
  pod: {containers: [{startupProbe: {tcpSocket: {port: 1}, periodSeconds: 1, failureThreshold: 500}, livenessProbe: {tcpSocket: {port: 1}, periodSeconds: 1, failureThreshold: 1}}]}
  then:
  - {event: "Unhealthy: Startup probe failed"}
  - {status: Running running, fields: {status.containerStatuses.0.started: "false"}}
- name: a readiness gate
  pod: {readinessGates: [{conditionType: example.com/warm}], containers: [{}]}
  then:
  - {status: Running running, fields: {'status.conditions.#(type=="Ready").reason': ReadinessGatesNotReady}}
  - {patch: {status: {conditions: [{type: example.com/warm, status: "True"}]}}, of: status, status: Running Ready running}
- name: a postStart hook
  pod: {containers: [{args: [await /tmp/f hooked, cat /tmp/f, wait], lifecycle: {postStart: {exec: {command: [actor, write /tmp/f hooked]}}}}]}
  then: [{status: Running Ready running, logs: hooked}]
- name: a failed postStart hook ends the container
  pod: {containers: [{args: [sleep 100000], lifecycle: {postStart: {exec: {command: [actor, sleep 1000, exit 1]}}}}]}
  then: [{status: "Failed Error:137", event: FailedPostStartHook}]
- name: a preStop hook runs before the signal
  pod:
    terminationGracePeriodSeconds: 60
    containers: [{args: [serve 80, say up, wait, need /tmp/f], lifecycle: {preStop: {exec: {command: [actor, write /tmp/f]}}}}]
  then: [{status: Running Ready running, logs: up}, {delete: true, status: "Succeeded Completed:0"}]
- name: who ignores the signal is killed
  pod: {containers: [{args: [say up, sleep 200000]}]}
  then: [{status: Running Ready running, logs: up}, {delete: true, status: "Failed Error:137"}]
- name: a termination message
  pod: {containers: [{args: [write /dev/termination-log farewell]}]}
  then: [{status: "Succeeded Completed:0", fields: {status.containerStatuses.0.state.terminated.message: farewell}}]
- name: a termination message from the log
  pod: {containers: [{args: [say it broke, exit 1], terminationMessagePolicy: FallbackToLogsOnError}]}
  then: [{status: "Failed Error:1", fields: {status.containerStatuses.0.state.terminated.message: it broke}}]
- name: a deadline
  pod: {containers: [{args: [say up, wait]}]}
  then:
  - {logs: up}
  - {patch: {spec: {activeDeadlineSeconds: 1}}, status: "Failed DeadlineExceeded Completed:0"}
- name: an image that cannot be pulled
  pod: {containers: [{image: "127.0.0.1:1/absent:1"}]}
  then: [{status: Pending ImagePullBackOff, event: "Failed: …connection refused"}]
- name: an image that may not be pulled, until another is named
  pod: {containers: [{image: "example.test/absent:1", imagePullPolicy: Never}]}
  then:
  - {status: Pending ErrImageNeverPull, event: ErrImageNeverPull}
  - {patch: {spec: {containers: [{name: main, image: "example.test/actor:1"}]}}, status: Running Ready running}
- name: a malformed image name
  pod: {containers: [{image: "Not/An:Image:"}]}
  then: [{status: Pending InvalidImageName, event: InspectFailed}]
- name: a missing command
  pod: {containers: [{command: [absent]}]}
  then: [{status: "Failed StartError:128", event: "Failed: …absent"}]
- name: an ephemeral container sees its target
  pod: {containers: [{args: [say the-target, wait]}]}
  then:
  - {status: Running Ready running}
  - {kubectl: [debug, pod, -q, --profile=baseline, --image=example.test/actor:1, -c, look, --target=main, --, actor, ps the-target]}
  - {status: "Running Ready running Completed:0", logs: "true", options: {container: look}}
