# Example Prometheus alert rules for the output of `clogfs status --format prometheus`.
# The thresholds are starting points.
groups:
  - name: clogfs
    rules:
      - alert: ClogfsDaemonDied
        expr: clogfs_dead_mounts == 1
        labels: {severity: critical}
        annotations:
          summary: 'The daemon for {{ $labels.data_directory }} has died. Run "clogfs unmount" and start the server.'

      # The mounts have gone, by an unmount or with their namespace. The next mount ends this.
      - alert: ClogfsDaemonStillDead
        expr: clogfs_daemon_dead == 1 and clogfs_dead_mounts == 0
        labels: {severity: critical}
        annotations:
          summary: 'The daemon for {{ $labels.data_directory }} has died, and no other has started. Run "clogfs status".'

      # A death and a restart may both fall between two scrapes.
      - alert: ClogfsDaemonDiedRecently
        expr: time() - clogfs_last_death_timestamp_seconds < 3600 and clogfs_daemon_dead == 0
        labels: {severity: warning}
        annotations:
          summary: 'A daemon for {{ $labels.data_directory }} died, and another has started. Its log may say why.'

      - alert: ClogfsDaemonUnreachable
        expr: clogfs_status_failed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The daemon for {{ $labels.data_directory }} does not answer.'

      - alert: ClogfsPagesLost
        expr: clogfs_pages_lost > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.data_directory }} has pages that are damaged beyond healing. Run "clogfs check".'

      - alert: ClogfsPagesDamaged
        expr: clogfs_pages_damaged > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.data_directory }} has damaged pages, so clogfs will refuse the next start. Run "clogfs check".'

      # A counter starts from 0 with each worker, and may have risen before it is first scraped.
      - alert: ClogfsBarriersFailing
        expr: >
          increase(clogfs_barriers_failed_total[15m]) > 0
          or (clogfs_barriers_failed_total > 0 unless clogfs_barriers_failed_total offset 15m)
        labels: {severity: critical}
        annotations:
          summary: 'The disk of {{ $labels.data_directory }} fails to sync.'

      - alert: ClogfsPagesHealed
        expr: >
          increase(clogfs_pages_healed_total[1h]) > 0
          or (clogfs_pages_healed_total > 0 unless clogfs_pages_healed_total offset 1h)
          or time() - clogfs_last_healing_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: 'Pages of {{ $labels.data_directory }} were healed. Unless the power failed, find what damaged them.'

      - alert: ClogfsServerBypassing
        expr: clogfs_server_bypassing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The server in {{ $labels.data_directory }} runs without clogfs.'

      # After pg_rewind or a restore, nothing in a cluster shows that it was protected. So every
      # cluster that has these metrics is taken to need clogfs. Exclude any other by its label.
      - alert: ClogfsServerUnprotected
        expr: >
          clogfs_server_running == 1 and clogfs_mounted == 0
          and clogfs_server_bypassing == 0 and clogfs_dead_mounts == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The server in {{ $labels.data_directory }} runs without clogfs, whose state is gone or was never made.'

      - alert: ClogfsProtectionOff
        expr: clogfs_protected == 0 and clogfs_resting == 0 and clogfs_server_bypassing == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Protection is off for {{ $labels.data_directory }}. "clogfs status" says why.'

      - alert: ClogfsShortOfRoom
        expr: clogfs_copy_may_grow == 0 and clogfs_protected == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The disk of {{ $labels.data_directory }} is nearly full, so new segments are not protected.'

      - alert: ClogfsKeeperRestarted
        expr: increase(clogfs_keeper_restarts_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The keeper for {{ $labels.data_directory }} died or hung, and was replaced.'

      - alert: ClogfsKeeperDied
        expr: clogfs_keeper_running == 0
        labels: {severity: warning}
        annotations:
          summary: 'The keeper for {{ $labels.data_directory }} has died, so a dead worker cannot be replaced.'

      - alert: ClogfsWorkerRestarted
        expr: increase(clogfs_worker_restarts_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The worker for {{ $labels.data_directory }} died or hung, and was replaced.'

      - alert: ClogfsSlowWrites
        expr: histogram_quantile(0.99, rate(clogfs_operation_duration_seconds_bucket{operation="write"}[10m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'One SLRU write in a hundred takes over 10 ms in {{ $labels.data_directory }}.'

      - alert: ClogfsXidSpaceLow
        expr: clogfs_xid_space_used_ratio > 0.5
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.data_directory }} has used {{ $value | humanizePercentage }} of its XIDs.'

      - alert: ClogfsMultixactSpaceLow
        expr: clogfs_multixact_space_used_ratio > 0.5
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.data_directory }} has used {{ $value | humanizePercentage }} of its multixacts.'

      - alert: ClogfsMemberSpaceLow
        expr: clogfs_member_space_used_ratio > 0.5
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.data_directory }} has used {{ $value | humanizePercentage }} of its multixact member space.'

      - alert: ClogfsWritesAboutToStop
        expr: >
          clogfs_xid_space_used_ratio > 0.9
          or clogfs_multixact_space_used_ratio > 0.9
          or clogfs_member_space_used_ratio > 0.9
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.data_directory }} is close to wraparound. Run "clogfs doctor".'

      # node_exporter goes on serving a file that nothing renews, and a failed run leaves it empty.
      - alert: ClogfsMetricsStale
        expr: >
          time() - clogfs_status_timestamp_seconds > 600
          or (clogfs_status_timestamp_seconds offset 1h unless clogfs_status_timestamp_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The metrics of {{ $labels.data_directory }} are no longer being written.'

      # These three are for "clogfs check --format prometheus", run each night.
      - alert: ClogfsCheckFoundDamage
        expr: clogfs_check_errors > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.data_directory }} is damaged. Run "clogfs check" on it.'

      - alert: ClogfsCheckFailed
        expr: clogfs_check_failed == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.data_directory }} could not be checked.'

      - alert: ClogfsCheckStale
        expr: time() - clogfs_check_timestamp_seconds > 2 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.data_directory }} has not been checked for two days.'
