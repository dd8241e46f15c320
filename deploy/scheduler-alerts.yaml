# Prometheus alerts for proa's scheduler. Add this file to `rule_files`.
groups:
- name: proa-scheduler
  rules:
  - alert: SchedulerSlow
    expr: histogram_quantile(0.99, sum by (profile, le) (rate(scheduler_scheduling_attempt_duration_seconds_bucket{result="scheduled"}[5m]))) > 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: One in a hundred attempts of {{ $labels.profile }} takes over a second. Look at extenders, volumes and the disk.
  - alert: SchedulerFailing
    expr: sum by (profile) (rate(scheduler_schedule_attempts_total{result="error"}[5m])) / sum by (profile) (rate(scheduler_schedule_attempts_total[5m])) > 0.05
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: Over 5% of the attempts of {{ $labels.profile }} end in an error. FailedScheduling Events name the cause.
  - alert: PodsUnschedulable
    expr: sum(scheduler_pending_pods{queue="unschedulable"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Pods have fitted nowhere for 15 minutes. Ask `proa why`.
  - alert: NodeNearlyFull
    expr: proa_scheduler_node_requested_ratio{resource=~"cpu|memory|pods"} > 0.95
    for: 30m
    labels: {severity: info}
    annotations:
      summary: Pods request over 95% of the {{ $labels.resource }} of {{ $labels.node }}.
