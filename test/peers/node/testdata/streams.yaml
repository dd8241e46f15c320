- name: parts of a log
  pod: {containers: [{args: [say one, say two, say three]}]}
  then:
  - {status: "Succeeded Completed:0", logs: "two\nthree", options: {tailLines: 2}}
  - {logs: "one\ntw", options: {limitBytes: 6}}
  - {logs: "2…Z three", options: {timestamps: true, tailLines: 1}}
  - {logs: "one\ntwo\nthree", options: {sinceSeconds: 600}}
  - {logs: "", options: {sinceTime: "2099-01-01T00:00:00Z"}}
- name: following a log
  pod: {containers: [{args: [say one, sleep 1500, say two]}]}
  then: [{logs: one…}, {kubectl: [logs, -f, pod], prints: "one\ntwo", status: "Succeeded Completed:0"}]
- name: exec with input and an exit code
  pod: {containers: [{env: [{name: A, value: inherited}]}]}
  then:
  - {status: &up Running Ready running}
  - {kubectl: [exec, -i, pod, --, actor, env A, echo], input: typed, prints: "inherited\ntyped"}
  - {kubectl: [exec, pod, --, actor, exit 5], prints: "command terminated with exit code 5\nexit status 5"}
  - {kubectl: [exec, pod, --, absent], prints: "…absent…exit status 1"}
- name: attach with input
  pod: {containers: [{args: [line], stdin: true}]}
  then:
  - {status: *up}
  - {kubectl: [attach, -qi, pod], input: "hello\n", prints: …, status: "Succeeded Completed:0", logs: heard hello}
- name: stdinOnce ends the input
  pod: {containers: [{args: [echo, say end], stdin: true, stdinOnce: true}]}
  then:
  - {status: *up}
  - {kubectl: [attach, -qi, pod], input: "all\n", prints: "all\nend", status: "Succeeded Completed:0"}
- name: the proxy routes
  with: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: pod}, ports: [{name: http, port: 80, targetPort: 8080}]}}]
  pod: {containers: [{args: [serve 8080, wait]}]}
  then:
  - {status: *up}
  - {raw: "pods/pod:8080/proxy/etc/hostname", prints: pod}
  - {raw: "services/web:http/proxy/etc/hostname", prints: pod}
