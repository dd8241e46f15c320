# Each alert gets one series that should raise it, and one that should not.
rule_files: [../../../../deploy/scheduler-alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{profile="slow",result="scheduled",le="0.512"}', values: 0+50x60}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{profile="slow",result="scheduled",le="4.096"}', values: 0+100x60}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{profile="slow",result="scheduled",le="+Inf"}', values: 0+100x60}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{profile="sound",result="scheduled",le="0.512"}', values: 0+100x60}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{profile="sound",result="scheduled",le="+Inf"}', values: 0+100x60}
  - {series: 'scheduler_schedule_attempts_total{profile="broken",result="error"}', values: 0+10x60}
  - {series: 'scheduler_schedule_attempts_total{profile="broken",result="scheduled"}', values: 0+90x60}
  - {series: 'scheduler_schedule_attempts_total{profile="sound",result="error"}', values: 0+1x60}
  - {series: 'scheduler_schedule_attempts_total{profile="sound",result="scheduled"}', values: 0+99x60}
  - {series: 'scheduler_pending_pods{queue="unschedulable"}', values: 0x20 2x40}
  - {series: 'scheduler_pending_pods{queue="gated"}', values: 5x60}
  - {series: 'proa_scheduler_node_requested_ratio{node="full",resource="memory"}', values: 0.97x60}
  - {series: 'proa_scheduler_node_requested_ratio{node="full",resource="cpu"}', values: 0.5x60}
  alert_rule_test:
  - eval_time: 20m
    alertname: SchedulerSlow
    exp_alerts:
    - exp_labels: {profile: slow, severity: warning}
      exp_annotations: {summary: 'One in a hundred attempts of slow takes over a second. Look at extenders, volumes and the disk.'}
  - eval_time: 20m
    alertname: SchedulerFailing
    exp_alerts:
    - exp_labels: {profile: broken, severity: critical}
      exp_annotations: {summary: Over 5% of the attempts of broken end in an error. FailedScheduling Events name the cause.}
  - {eval_time: 30m, alertname: PodsUnschedulable, exp_alerts: []}
  - eval_time: 40m
    alertname: PodsUnschedulable
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: Pods have fitted nowhere for 15 minutes. Ask `proa why`.}
  - eval_time: 40m
    alertname: NodeNearlyFull
    exp_alerts:
    - exp_labels: {node: full, resource: memory, severity: info}
      exp_annotations: {summary: Pods request over 95% of the memory of full.}
