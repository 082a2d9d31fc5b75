# Prometheus alert rules. Test them with: promtool test rules deploy/alerts-test.yml
# Each index is one job. Every process of an index reports the same gauges, and counts only its own work.
groups:
  - name: kappadex
    rules:
      - alert: KappadexLag
        expr: max by (job) (kappadex_lag_events + kappadex_pending_documents) > 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} events and documents wait to become searchable. See `kappadex status`."

      - alert: KappadexEditsStale
        expr: |
          max by (job) (kappadex_oldest_wait_seconds) > 300
          or histogram_quantile(0.95, sum by (job, le) (rate(kappadex_freshness_seconds_bucket{kind="edit"}[10m]))) > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Edits take over 5 minutes to become searchable. See `kappadex status`.

      - alert: KappadexDeletesStale
        expr: max by (job) (kappadex_oldest_wait_seconds{stage="accept"}) > 10
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Events are not being accepted, so deleted and revoked documents may still be found.

      - alert: KappadexEmbedderErrors
        expr: |
          sum by (job) (rate(kappadex_embedder_requests_total{outcome="error"}[10m]))
          / sum by (job) (rate(kappadex_embedder_requests_total[10m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to the embedder fail."

      - alert: KappadexDocumentErrors
        expr: |
          sum by (job) (rate(kappadex_documents_total{outcome="failed"}[10m]))
          / sum by (job) (rate(kappadex_documents_total{outcome=~"failed|published"}[10m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the documents fail. See `kappadex failed list`."

      - alert: KappadexMirrorBehind
        # Steady writes always leave a little to mirror, so this asks how old the unmirrored events are.
        expr: |
          max by (job) (kappadex_log_events offset 5m) - max by (job) (kappadex_log_events - kappadex_mirror_lag_events) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} events older than 5 minutes are not mirrored, and would be lost with the log."

      - alert: KappadexDrillOverdue
        # The time is 0 until a drill passes.
        expr: time() - max by (job) (kappadex_check_passed_timestamp_seconds{check="drill"}) > 92 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: No replay drill has passed in the last quarter. Run `kappadex drill`.

      - alert: KappadexCheckFailed
        expr: max by (job, check) (kappadex_check_failed) > 0
        labels: { severity: warning }
        annotations:
          summary: The last {{ $labels.check }} found differences.

      - alert: KappadexUnwell
        expr: |
          max by (job) (kappadex_problems) > 0
          or max by (job) (kappadex_indexing) == 0
          or max by (job) (kappadex_status_age_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A source or a part is out, or nothing is indexing. See `kappadex status`.
