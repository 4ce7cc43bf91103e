# docs/operations.md says what to do about each.
groups:
  - name: bcs-sync
    rules:
      - alert: BcsSyncMetricsAbsent
        expr: absent(bcs_sync_redis_up)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No bcs-sync metrics arrive"}
      - alert: BcsSyncRedisDown
        expr: bcs_sync_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Redis does not answer, so nothing is synced"}
      - alert: BcsSyncSourceDown
        expr: bcs_sync_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The source of {{ $labels.cluster }} is not being read in full"}
      - alert: BcsSyncTargetDown
        expr: bcs_sync_target_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.cluster }} {{ $labels.target }} is down"}
      - alert: BcsSyncNoWorker
        expr: bcs_sync_unserved_queues > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker serves some queues of {{ $labels.pool }}"}
      - alert: BcsSyncLagging
        expr: >-
          bcs_sync_lag_seconds > 60 and bcs_sync_target_up == 1 and bcs_sync_paused == 0 and
          bcs_sync_standing_by == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.cluster }} {{ $labels.target }} is more than a minute behind"}
      - alert: BcsSyncDeletionsHeld
        expr: bcs_sync_held_deletions > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.cluster }} {{ $labels.target }} has {{ $value }} deletions to review"}
      - alert: BcsSyncObjectsFailing
        expr: bcs_sync_failed_objects > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.cluster }} {{ $labels.target }} has {{ $value }} failed objects"}
      - alert: BcsSyncNotWriting
        expr: bcs_sync_paused + bcs_sync_standing_by > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.cluster }} {{ $labels.target }} is paused or standing by"}
      - alert: BcsSyncReconciliationOverdue
        expr: >-
          time() - bcs_sync_last_successful_reconciliation_timestamp_seconds > on (job, instance) group_left 2
          * bcs_sync_reconcile_interval_seconds + 60 and bcs_sync_standing_by == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.cluster }} {{ $labels.target }} is not being reconciled"}
      - alert: BcsSyncUnhealthy
        expr: bcs_sync_healthy == 0
        for: 30m
        labels: {severity: info}
        annotations: {summary: "bcs-sync status has reported a problem for half an hour"}
