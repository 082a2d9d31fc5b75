# In each test the job "well" must not alert, and the others must.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'kappadex_lag_events{job="ill"}', values: 600+0x10 }
      - { series: 'kappadex_pending_documents{job="ill"}', values: 401+0x10 }
      - { series: 'kappadex_lag_events{job="well"}', values: 9000+0x2 1000+0x7 }
      - { series: 'kappadex_pending_documents{job="well"}', values: 0+0x10 }
    alert_rule_test:
      - alertname: KappadexLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: "1001 events and documents wait to become searchable. See `kappadex status`."

  - interval: 1m
    input_series:
      - { series: 'kappadex_oldest_wait_seconds{job="stuck", stage="build"}', values: 0+60x10 }
      - { series: 'kappadex_freshness_seconds_bucket{job="slow", kind="edit", le="300"}', values: 0+5x10 }
      - { series: 'kappadex_freshness_seconds_bucket{job="slow", kind="edit", le="900"}', values: 0+10x10 }
      - { series: 'kappadex_freshness_seconds_bucket{job="slow", kind="edit", le="+Inf"}', values: 0+10x10 }
      - { series: 'kappadex_oldest_wait_seconds{job="well", stage="build"}', values: 299+0x10 }
      - { series: 'kappadex_freshness_seconds_bucket{job="well", kind="edit", le="300"}', values: 0+99x10 }
      - { series: 'kappadex_freshness_seconds_bucket{job="well", kind="edit", le="900"}', values: 0+100x10 }
      - { series: 'kappadex_freshness_seconds_bucket{job="well", kind="edit", le="+Inf"}', values: 0+100x10 }
      - { series: 'kappadex_oldest_wait_seconds{job="ill", stage="accept"}', values: 11+0x10 }
    alert_rule_test:
      - alertname: KappadexEditsStale
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: stuck, severity: warning }
            exp_annotations: &stale
              summary: Edits take over 5 minutes to become searchable. See `kappadex status`.
          - exp_labels: { job: slow, severity: warning }
            exp_annotations: *stale
      - alertname: KappadexDeletesStale
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: ill, severity: critical }
            exp_annotations:
              summary: Events are not being accepted, so deleted and revoked documents may still be found.

  - interval: 1m
    input_series:
      - { series: 'kappadex_embedder_requests_total{job="ill", outcome="ok"}', values: 0+98x20 }
      - { series: 'kappadex_embedder_requests_total{job="ill", outcome="error"}', values: 0+2x20 }
      - { series: 'kappadex_embedder_requests_total{job="well", outcome="ok"}', values: 0+200x20 }
      - { series: 'kappadex_embedder_requests_total{job="well", outcome="throttled"}', values: 0+50x20 }
      - { series: 'kappadex_embedder_requests_total{job="well", outcome="error"}', values: 0+1x20 }
      - { series: 'kappadex_documents_total{job="ill", outcome="published"}', values: 0+95x20 }
      - { series: 'kappadex_documents_total{job="ill", outcome="coalesced"}', values: 0+900x20 }
      - { series: 'kappadex_documents_total{job="ill", outcome="failed"}', values: 0+5x20 }
      - { series: 'kappadex_documents_total{job="well", outcome="published"}', values: 0+0x20 }
      - { series: 'kappadex_documents_total{job="well", outcome="failed"}', values: 7+0x20 }
    alert_rule_test:
      - alertname: KappadexEmbedderErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations: { summary: 2% of the calls to the embedder fail. }
      - alertname: KappadexDocumentErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations: { summary: "5% of the documents fail. See `kappadex failed list`." }

  - interval: 1m
    input_series:
      - { series: 'kappadex_log_events{job="ill"}', values: 50+0x10 }
      - { series: 'kappadex_mirror_lag_events{job="ill"}', values: 3+0x10 }
      - { series: 'kappadex_log_events{job="well"}', values: 9000+9000x10 }
      - { series: 'kappadex_mirror_lag_events{job="well"}', values: 1500+0x10 }
    alert_rule_test:
      - alertname: KappadexMirrorBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations:
              summary: 3 events older than 5 minutes are not mirrored, and would be lost with the log.

  - interval: 1m
    input_series:
      - { series: 'kappadex_check_failed{job="ill", check="verify"}', values: 1+0x10 }
      - { series: 'kappadex_check_failed{job="well", check="verify"}', values: 0+0x10 }
      - { series: 'kappadex_problems{job="out"}', values: 1+0x10 }
      - { series: 'kappadex_indexing{job="idle"}', values: 0+0x10 }
      - { series: 'kappadex_status_age_seconds{job="blind"}', values: 61+60x10 }
      - { series: 'kappadex_problems{job="well"}', values: 1+0x2 0+0x7 }
      - { series: 'kappadex_indexing{job="well"}', values: 1+0x10 }
      - { series: 'kappadex_status_age_seconds{job="well"}', values: 4+0x10 }
    alert_rule_test:
      - alertname: KappadexCheckFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { job: ill, check: verify, severity: warning }
            exp_annotations: { summary: The last verify found differences. }
      - alertname: KappadexUnwell
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: out, severity: critical }
            exp_annotations: &unwell
              summary: A source or a part is out, or nothing is indexing. See `kappadex status`.
          - { exp_labels: { job: idle, severity: critical }, exp_annotations: *unwell }
          - { exp_labels: { job: blind, severity: critical }, exp_annotations: *unwell }

  # promtool's clock starts at 0, so a drill that passed 93 days ago has a negative time.
  # One that never ran, with the time 0, is decades overdue on a real clock.
  - interval: 1m
    input_series:
      - { series: 'kappadex_check_passed_timestamp_seconds{job="ill", check="drill"}', values: -8035200+0x70 }
      - { series: 'kappadex_check_passed_timestamp_seconds{job="well", check="drill"}', values: -7776000+0x70 }
      - { series: 'kappadex_check_passed_timestamp_seconds{job="well", check="verify"}', values: -8035200+0x70 }
    alert_rule_test:
      - alertname: KappadexDrillOverdue
        eval_time: 65m
        exp_alerts:
          - exp_labels: { job: ill, severity: warning }
            exp_annotations: { summary: "No replay drill has passed in the last quarter. Run `kappadex drill`." }
