add_library(clogengine STATIC
  catalog.cc
  control_file.cc
  damage_history.cc
  data_directory.cc
  encoding.cc
  engine.cc
  gate.cc
  healer.cc
  intent_log.cc
  lineage.cc
  linux_native_watch.cc
  linux_servers.cc
  log_record.cc
  maintenance.cc
  mender.cc
  native_directory.cc
  page_cache.cc
  page_content.cc
  page_order.cc
  protection.cc
  recovery.cc
  rocksdb_store.cc
  scrubber.cc
  second_copy.cc
  segment.cc
  segment_store.cc
  sentry.cc
  server_tracker.cc
  slru_directory.cc
  state_folder.cc
  trash.cc
  wal_outcomes.cc
  wal_reader.cc
  wal_records.cc)
target_link_libraries(clogengine
  PUBLIC iosched fmt::fmt spdlog::spdlog
  PRIVATE PkgConfig::isal ${ROCKSDB_LIBRARY})
