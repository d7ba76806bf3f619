# The check alerts follow Batchyard's own checks, whose thresholds are in its config file.
groups:
  - name: batchyard
    rules:
      - alert: BatchyardDown
        expr: up{job="batchyard"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Batchyard at {{ $labels.instance }} does not answer

      - alert: BatchyardDatabaseDown
        expr: batchyard_database_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Batchyard cannot read its database

      - alert: BatchyardCheckCritical
        expr: batchyard_check_status == 2 unless on (instance) batchyard_database_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The check {{ $labels.check }} is critical

      - alert: BatchyardCheckWarning
        expr: batchyard_check_status == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The check {{ $labels.check }} gives a warning

      - alert: BatchyardDiskFilling
        expr: predict_linear(batchyard_database_disk_used_ratio[2h], 8 * 3600) > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: At this rate the database's disk is full within eight hours
