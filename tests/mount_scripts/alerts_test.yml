# For `promtool test rules`. Each cluster but /healthy and /stopped has one fault, and must raise
# just its alerts.
rule_files: [../../mount_scripts/clogfs-alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'clogfs_dead_mounts{data_directory="/healthy"}', values: 0x70}
      - {series: 'clogfs_status_failed{data_directory="/healthy"}', values: 0x69 1}
      - {series: 'clogfs_pages_lost{data_directory="/healthy"}', values: 0x70}
      - {series: 'clogfs_pages_damaged{data_directory="/healthy"}', values: 0x70}
      - {series: 'clogfs_barriers_failed_total{data_directory="/healthy"}', values: 2x70}
      - {series: 'clogfs_pages_healed_total{data_directory="/healthy"}', values: 3x70}
      - {series: 'clogfs_worker_restarts_total{data_directory="/healthy"}', values: 1x70}
      - {series: 'clogfs_protected{data_directory="/healthy"}', values: 1x66 0x3}
      - {series: 'clogfs_resting{data_directory="/healthy"}', values: 0x70}
      - {series: 'clogfs_server_bypassing{data_directory="/healthy"}', values: 0x70}
      - {series: 'clogfs_keeper_running{data_directory="/healthy"}', values: 1x70}
      - {series: 'clogfs_keeper_restarts_total{data_directory="/healthy"}', values: 1x70}
      - {series: 'clogfs_copy_may_grow{data_directory="/healthy"}', values: 1x70}
      - {series: 'clogfs_xid_space_used_ratio{data_directory="/healthy"}', values: 0.1x70}
      - {series: 'clogfs_multixact_space_used_ratio{data_directory="/healthy"}', values: 0.2x70}
      - {series: 'clogfs_member_space_used_ratio{data_directory="/healthy"}', values: 0.4x70}
      - {series: 'clogfs_status_timestamp_seconds{data_directory="/healthy"}', values: 0+60x70}
      - {series: 'clogfs_operation_duration_seconds_bucket{data_directory="/healthy",operation="write",le="0.001"}', values: 0+999x70}
      - {series: 'clogfs_operation_duration_seconds_bucket{data_directory="/healthy",operation="write",le="0.1"}', values: 0+1000x70}
      - {series: 'clogfs_operation_duration_seconds_bucket{data_directory="/healthy",operation="write",le="+Inf"}', values: 0+1000x70}
      - {series: 'clogfs_mounted{data_directory="/healthy"}', values: 1x70}
      - {series: 'clogfs_server_running{data_directory="/healthy"}', values: 1x70}
      - {series: 'clogfs_daemon_dead{data_directory="/healthy"}', values: 0x70}
      - {series: 'clogfs_last_death_timestamp_seconds{data_directory="/healthy"}', values: 60x70}
      - {series: 'clogfs_last_healing_timestamp_seconds{data_directory="/healthy"}', values: 60x70}
      - {series: 'clogfs_mounted{data_directory="/stopped"}', values: 0x70}
      - {series: 'clogfs_server_running{data_directory="/stopped"}', values: 0x70}
      - {series: 'clogfs_server_bypassing{data_directory="/stopped"}', values: 0x70}
      - {series: 'clogfs_dead_mounts{data_directory="/stopped"}', values: 0x70}
      - {series: 'clogfs_daemon_dead{data_directory="/stopped"}', values: 0x70}

      - {series: 'clogfs_dead_mounts{data_directory="/dead"}', values: 0x69 1}
      - {series: 'clogfs_daemon_dead{data_directory="/dead"}', values: 0x69 1}
      - {series: 'clogfs_dead_mounts{data_directory="/cleared"}', values: 0x70}
      - {series: 'clogfs_daemon_dead{data_directory="/cleared"}', values: 0x69 1}
      - {series: 'clogfs_last_death_timestamp_seconds{data_directory="/cleared"}', values: _x69 4150 4150}
      - {series: 'clogfs_daemon_dead{data_directory="/revived"}', values: 0x70}
      - {series: 'clogfs_last_death_timestamp_seconds{data_directory="/revived"}', values: _x60 3590x10}
      - {series: 'clogfs_last_healing_timestamp_seconds{data_directory="/healed-before-a-restart"}', values: _x60 3590x10}
      - {series: 'clogfs_mounted{data_directory="/rewound"}', values: 1x50 0x19}
      - {series: 'clogfs_server_running{data_directory="/rewound"}', values: 1x70}
      - {series: 'clogfs_server_bypassing{data_directory="/rewound"}', values: 0x70}
      - {series: 'clogfs_dead_mounts{data_directory="/rewound"}', values: 0x70}
      - {series: 'clogfs_status_failed{data_directory="/hung"}', values: 0x65 1x4}
      - {series: 'clogfs_pages_lost{data_directory="/lost"}', values: 0x69 1}
      - {series: 'clogfs_pages_damaged{data_directory="/damaged"}', values: 0x69 1}
      - {series: 'clogfs_barriers_failed_total{data_directory="/failing"}', values: 0x65 1x4}
      - {series: 'clogfs_pages_healed_total{data_directory="/healed"}', values: 0x65 1x4}
      - {series: 'clogfs_pages_healed_total{data_directory="/healed-at-mount"}', values: _x66 5x4}
      - {series: 'clogfs_worker_restarts_total{data_directory="/restarted"}', values: 0x65 1x4}
      - {series: 'clogfs_keeper_running{data_directory="/keeperless"}', values: 1x69 0}
      - {series: 'clogfs_keeper_restarts_total{data_directory="/kept-anew"}', values: 0x65 1x4}
      - {series: 'clogfs_copy_may_grow{data_directory="/crowded"}', values: 0x70}
      - {series: 'clogfs_protected{data_directory="/crowded"}', values: 1x70}
      - {series: 'clogfs_copy_may_grow{data_directory="/full"}', values: 0x70}
      - {series: 'clogfs_protected{data_directory="/full"}', values: 0x70}
      - {series: 'clogfs_resting{data_directory="/full"}', values: 0x70}
      - {series: 'clogfs_server_bypassing{data_directory="/full"}', values: 0x70}
      - {series: 'clogfs_protected{data_directory="/bypassed"}', values: 0x70}
      - {series: 'clogfs_resting{data_directory="/bypassed"}', values: 0x70}
      - {series: 'clogfs_server_bypassing{data_directory="/bypassed"}', values: 1x70}
      - {series: 'clogfs_xid_space_used_ratio{data_directory="/xids"}', values: 0.6x70}
      - {series: 'clogfs_multixact_space_used_ratio{data_directory="/multixacts"}', values: 0.6x70}
      - {series: 'clogfs_member_space_used_ratio{data_directory="/members"}', values: 0.95x70}
      - {series: 'clogfs_status_timestamp_seconds{data_directory="/stale"}', values: 0x70}
      - {series: 'clogfs_status_timestamp_seconds{data_directory="/gone"}', values: 0+60x30 stale}
      - {series: 'clogfs_operation_duration_seconds_bucket{data_directory="/slow",operation="write",le="0.001"}', values: 0+900x70}
      - {series: 'clogfs_operation_duration_seconds_bucket{data_directory="/slow",operation="write",le="0.1"}', values: 0+1000x70}
      - {series: 'clogfs_operation_duration_seconds_bucket{data_directory="/slow",operation="write",le="+Inf"}', values: 0+1000x70}
    promql_expr_test:
      - expr: count by (alertname, data_directory) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="ClogfsDaemonDied",data_directory="/dead"}', value: 1}
          - {labels: '{alertname="ClogfsDaemonStillDead",data_directory="/cleared"}', value: 1}
          - {labels: '{alertname="ClogfsDaemonDiedRecently",data_directory="/revived"}', value: 1}
          - {labels: '{alertname="ClogfsPagesHealed",data_directory="/healed-before-a-restart"}', value: 1}
          - {labels: '{alertname="ClogfsServerUnprotected",data_directory="/rewound"}', value: 1}
          - {labels: '{alertname="ClogfsDaemonUnreachable",data_directory="/hung"}', value: 1}
          - {labels: '{alertname="ClogfsPagesLost",data_directory="/lost"}', value: 1}
          - {labels: '{alertname="ClogfsPagesDamaged",data_directory="/damaged"}', value: 1}
          - {labels: '{alertname="ClogfsBarriersFailing",data_directory="/failing"}', value: 1}
          - {labels: '{alertname="ClogfsPagesHealed",data_directory="/healed"}', value: 1}
          - {labels: '{alertname="ClogfsPagesHealed",data_directory="/healed-at-mount"}', value: 1}
          - {labels: '{alertname="ClogfsWorkerRestarted",data_directory="/restarted"}', value: 1}
          - {labels: '{alertname="ClogfsKeeperDied",data_directory="/keeperless"}', value: 1}
          - {labels: '{alertname="ClogfsKeeperRestarted",data_directory="/kept-anew"}', value: 1}
          - {labels: '{alertname="ClogfsShortOfRoom",data_directory="/crowded"}', value: 1}
          - {labels: '{alertname="ClogfsProtectionOff",data_directory="/full"}', value: 1}
          - {labels: '{alertname="ClogfsServerBypassing",data_directory="/bypassed"}', value: 1}
          - {labels: '{alertname="ClogfsXidSpaceLow",data_directory="/xids"}', value: 1}
          - {labels: '{alertname="ClogfsMultixactSpaceLow",data_directory="/multixacts"}', value: 1}
          - {labels: '{alertname="ClogfsMemberSpaceLow",data_directory="/members"}', value: 1}
          - {labels: '{alertname="ClogfsWritesAboutToStop",data_directory="/members"}', value: 1}
          - {labels: '{alertname="ClogfsMetricsStale",data_directory="/stale"}', value: 1}
          - {labels: '{alertname="ClogfsMetricsStale",data_directory="/gone"}', value: 1}
          - {labels: '{alertname="ClogfsSlowWrites",data_directory="/slow"}', value: 1}

  - interval: 1h
    input_series:
      - {series: 'clogfs_check_errors{data_directory="/sound"}', values: '0x72'}
      - {series: 'clogfs_check_failed{data_directory="/sound"}', values: '0x72'}
      - {series: 'clogfs_check_timestamp_seconds{data_directory="/sound"}', values: '0+3600x72'}
      - {series: 'clogfs_check_errors{data_directory="/damaged"}', values: '2x72'}
      - {series: 'clogfs_check_failed{data_directory="/unusable"}', values: '1x72'}
      - {series: 'clogfs_check_timestamp_seconds{data_directory="/forgotten"}', values: '0x72'}
    promql_expr_test:
      - expr: count by (alertname, data_directory) (ALERTS{alertstate="firing"})
        eval_time: 49h
        exp_samples:
          - {labels: '{alertname="ClogfsCheckFoundDamage",data_directory="/damaged"}', value: 1}
          - {labels: '{alertname="ClogfsCheckFailed",data_directory="/unusable"}', value: 1}
          - {labels: '{alertname="ClogfsCheckStale",data_directory="/forgotten"}', value: 1}
