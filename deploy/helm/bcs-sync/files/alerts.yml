# Each runbook_url is relative to the checkout. Put the address of your copy of the manual in front of it.
# Where Prometheus gives every series a `cluster` label of its own, it renames ours to `exported_cluster`. These rules
# work either way.
groups:
  - name: bcs-sync
    rules:
      - alert: BcsSyncMetricsAbsent
        expr: absent(bcs_sync_redis_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No bcs-sync metrics arrive"
          runbook_url: docs/runbook.md#bcssyncmetricsabsent
      - alert: BcsSyncRedisDown
        expr: bcs_sync_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Redis does not answer, so nothing is synced"
          runbook_url: docs/runbook.md#bcssyncredisdown
      - alert: BcsSyncSourceDown
        expr: bcs_sync_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The source of {{ or $labels.exported_cluster $labels.cluster }} is not being read in full"
          runbook_url: docs/runbook.md#bcssyncsourcedown
      - alert: BcsSyncTargetDown
        expr: bcs_sync_target_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} is down"
          runbook_url: docs/runbook.md#bcssynctargetdown
      - alert: BcsSyncNoWorker
        expr: bcs_sync_unserved_queues > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves some queues of {{ $labels.pool }}"
          runbook_url: docs/runbook.md#bcssyncnoworker
      - alert: BcsSyncDatabaseDown
        expr: bcs_sync_database_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The database cannot be written, so no history is recorded"
          runbook_url: docs/runbook.md#bcssyncdatabasedown
      - alert: BcsSyncDatabaseDown
        expr: bcs_sync_database_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The database cannot be written, so no history is recorded"
          runbook_url: docs/runbook.md#bcssyncdatabasedown
      - alert: BcsSyncLagging
        expr: >-
          bcs_sync_lag_seconds > 60 and bcs_sync_target_up == 1 and bcs_sync_paused == 0 and
          bcs_sync_standing_by == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} is more than a minute behind"
          runbook_url: docs/runbook.md#bcssynclagging
      - alert: BcsSyncDeletionsHeld
        expr: bcs_sync_held_deletions > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} has {{ $value }} deletions to review
          runbook_url: docs/runbook.md#bcssyncdeletionsheld
      - alert: BcsSyncObjectsFailing
        expr: bcs_sync_failed_objects > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} has {{ $value }} failed objects
          runbook_url: docs/runbook.md#bcssyncobjectsfailing
      - alert: BcsSyncNotWriting
        expr: bcs_sync_paused + bcs_sync_standing_by > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} is paused or standing by"
          runbook_url: docs/runbook.md#bcssyncnotwriting
      - alert: BcsSyncReconciliationOverdue
        expr: >-
          (
          time() - bcs_sync_last_successful_reconciliation_timestamp_seconds{exported_cluster=""}
          > ignoring (cluster, target) group_left 2 * max without (cluster) (bcs_sync_reconcile_interval_seconds) + 60
          or
          time() - bcs_sync_last_successful_reconciliation_timestamp_seconds{exported_cluster!=""}
          > ignoring (exported_cluster, target) group_left 2 * bcs_sync_reconcile_interval_seconds + 60
          ) and bcs_sync_standing_by == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} is not being reconciled"
          runbook_url: docs/runbook.md#bcssyncreconciliationoverdue
      - alert: BcsSyncUnhealthy
        expr: bcs_sync_healthy == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "bcs-sync status has reported a problem for half an hour"
          runbook_url: docs/runbook.md#bcssyncunhealthy
  # The objective: no target is more than 5 minutes stale, and 99% of changes are confirmed within 10 s.
  - name: bcs-sync-freshness
    rules:
      # Another writer's turn is no fault. But without ZooKeeper we stand by too, and then nobody may be writing.
      - alert: BcsSyncStale
        expr: >-
          bcs_sync_staleness_seconds > 300
          unless (bcs_sync_standing_by == 1 and ignoring (target) bcs_sync_source_up == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.exported_cluster $labels.cluster }} {{ $labels.target }} may lack changes of more than 5
            minutes ago
          runbook_url: docs/runbook.md#bcssyncstale
      - record: bcs_sync:late_changes:ratio_rate5m
        expr: >-
          1 - rate(bcs_sync_delay_seconds_bucket{le="10.0"}[5m])
          / ignoring (le) rate(bcs_sync_delay_seconds_count[5m])
      - record: bcs_sync:late_changes:ratio_rate30m
        expr: >-
          1 - rate(bcs_sync_delay_seconds_bucket{le="10.0"}[30m])
          / ignoring (le) rate(bcs_sync_delay_seconds_count[30m])
      - record: bcs_sync:late_changes:ratio_rate1h
        expr: >-
          1 - rate(bcs_sync_delay_seconds_bucket{le="10.0"}[1h])
          / ignoring (le) rate(bcs_sync_delay_seconds_count[1h])
      - record: bcs_sync:late_changes:ratio_rate6h
        expr: >-
          1 - rate(bcs_sync_delay_seconds_bucket{le="10.0"}[6h])
          / ignoring (le) rate(bcs_sync_delay_seconds_count[6h])
      # The short window ends the alert soon after its cause. The count keeps one late change in a quiet hour from it.
      - alert: BcsSyncManyChangesLate
        expr: >-
          bcs_sync:late_changes:ratio_rate1h > 0.144 and bcs_sync:late_changes:ratio_rate5m > 0.144
          and increase(bcs_sync_delay_seconds_count[1h]) >= 100
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's changes reached {{ $labels.target }} late"
          runbook_url: docs/runbook.md#bcssyncmanychangeslate
      - alert: BcsSyncChangesLate
        expr: >-
          bcs_sync:late_changes:ratio_rate6h > 0.06 and bcs_sync:late_changes:ratio_rate30m > 0.06
          and increase(bcs_sync_delay_seconds_count[6h]) >= 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of six hours' changes reached {{ $labels.target }} late"
          runbook_url: docs/runbook.md#bcssyncchangeslate
