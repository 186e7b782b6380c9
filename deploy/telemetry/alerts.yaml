# Prometheus alert rules.
groups:
  - name: ballast
    rules:
      - alert: BallastSilent
        expr: absent(ballast_steps)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No submit service reports."
          description: "Run `ballast doctor`. Running jobs are not affected."
      - alert: BallastNodesLost
        expr: max(ballast_nodes{state="lost"}) > 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} nodes have gone silent."
          description: "Their jobs may still run. Once a node is known to be dead, `ballast node down` requeues them."
      - alert: BallastLogSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(ballast_log_append_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Appends to the job log are slow."
          description: "Every submit and start waits for one. Look at the bus servers' disks."
      - alert: BallastReaderBehind
        expr: min_over_time(ballast_log_lag[5m]) > 1000
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.reader }} is behind the job log."
          description: "Give it more processor time, or restart it: it loads the last snapshot."
      - alert: BallastAccountingBehind
        expr: min(min_over_time(ballast_log_unaccounted[15m])) > 5000
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "Accounting is not committing."
          description: "The job log is not trimmed until it does. Check the database."
      - alert: BallastProposalsRefused
        expr: sum(rate(ballast_proposals_refused_total[10m])) / sum(rate(ballast_proposals_total[10m])) > 0.25
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Many placements are refused."
          description: "Look for a scheduler that lags, or whose version differs from the dispatcher's."
      - alert: BallastUnavailable
        expr: sum(rate(ballast_refusals_total{code="unavailable"}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Calls are failing for want of a service."
          description: "Run `ballast doctor`."
