# Alerts for farheap daemons. docs/metrics.md says what to do about each, and rules_test.yml tests them:
#   promtool test rules rules_test.yml
# The scrape job can have any name. The alerts treat each scrape job as one cluster.
groups:
  - name: farheap
    rules:
      - alert: FarheapDaemonDown
        expr: |
          max by (job, instance, node) (max_over_time(farheap_build_info[1d]))
            and on (job, instance) up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The daemon of {{ $labels.node }} does not answer at {{ $labels.instance }}."
          runbook: docs/metrics.md#farheapdaemondown

      - alert: FarheapDaemonRestarting
        expr: max by (job, node) (changes(farheap_start_time_seconds[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The daemon of {{ $labels.node }} has restarted {{ $value }} times in 30 minutes."
          runbook: docs/metrics.md#farheapdaemonrestarting

      - alert: FarheapNodeNotListed
        expr: max by (job, node) (farheap_registry_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No job can start on {{ $labels.node }}, because the registry does not list it."
          runbook: docs/metrics.md#farheapnodenotlisted

      # It fires only if Prometheus sees the peer as healthy, because the alerts above cover any other peer.
      - alert: FarheapPeerUnreachable
        expr: |
          count by (job, peer) (farheap_peer_up == 0)
            and on (job, peer) label_replace(farheap_registry_up == 1, "peer", "$1", "node", "(.*)")
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} runs, but {{ $value }} of its peers cannot reach it."
          runbook: docs/metrics.md#farheappeerunreachable

      # It fires only for a link that has been up, so a port without a cable raises no alert.
      - alert: FarheapNicDown
        expr: |
          max by (job, node, nic) (farheap_nic_up) == 0
            and max by (job, node, nic) (max_over_time(farheap_nic_up[1d])) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.nic }} of {{ $labels.node }} has lost its link."
          runbook: docs/metrics.md#farheapnicdown

      # It leaves out the causes that are a job's own fault, or that another node's alerts report.
      - alert: FarheapJobsFailing
        expr: |
          sum by (job, cause) (
            increase(farheap_failed_jobs_total{cause=~"node_lost|link_or_gpu|restart|other"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs have failed through no fault of their own, with the cause {{ $labels.cause }}."
          runbook: docs/metrics.md#farheapjobsfailing

      - alert: FarheapJobStuck
        expr: |
          sum by (job, node, job_name, uid, run) (
            farheap_job_ring_depth > 0 and rate(farheap_job_operations_total[2m]) == 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has commands on {{ $labels.node }} that do not complete."
          runbook: docs/metrics.md#farheapjobstuck

      - alert: FarheapSlowOperations
        expr: |
          histogram_quantile(0.5, sum by (job, node, le) (
            rate(farheap_completion_latency_seconds_bucket{size="small"}[5m])
          )) > 0.025
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Half of the small operations of {{ $labels.node }} take over 25 ms."
          runbook: docs/metrics.md#farheapslowoperations

      - alert: FarheapGpuDirectLost
        expr: |
          sum by (job, node) (rate(farheap_gpu_bytes_total{via="staging"}[10m])) > 100e6
            and sum by (job, node) (rate(farheap_gpu_bytes_total{via="gpudirect"}[10m])) == 0
            and sum by (job, node) (max_over_time(farheap_gpu_bytes_total{via="gpudirect"}[7d])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.node }} has used GPUDirect this week, and now stages all GPU memory."
          runbook: docs/metrics.md#farheapgpudirectlost

      - alert: FarheapHostMemoryNearLimit
        expr: max by (job, node) (farheap_host_memory_bytes / farheap_host_memory_limit_bytes) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Users hold {{ $value | humanizePercentage }} of the host memory that {{ $labels.node }} allows."
          runbook: docs/metrics.md#farheaphostmemorynearlimit

      - alert: FarheapUserNearQuota
        expr: |
          sum by (job, node, uid, memory) (farheap_user_memory_bytes)
            / on (job, node, memory) group_left max by (job, node, memory) (farheap_user_memory_limit_bytes)
            > 0.9
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Uid {{ $labels.uid }} is near its quota of {{ $labels.memory }} memory on {{ $labels.node }}."
          runbook: docs/metrics.md#farheapusernearquota

      - alert: FarheapCertificateExpiring
        expr: min by (job, node) (farheap_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.node }} has less than a week left."
          runbook: docs/metrics.md#farheapcertificateexpiring
