add_library(clogengine STATIC
  base/encoding.cc
  engine.cc
  host/linux_native_watch.cc
  host/linux_servers.cc
  host/rocksdb_store.cc
  host/server_signs.cc
  live/barriers.cc
  live/damage_history.cc
  live/gate.cc
  live/journal.cc
  live/lifecycle.cc
  live/lineage.cc
  live/maintenance.cc
  live/native_directory.cc live/pacer.cc
  live/recovery.cc
  live/room.cc
  live/scrubber.cc
  live/segments.cc
  live/segments_healing.cc
  live/slru_directory.cc
  live/start_gate.cc
  live/takeover_debts.cc
  pg/control_file.cc
  pg/data_directory.cc
  pg/page_content.cc
  pg/page_order.cc
  pg/postmaster_file.cc
  pg/process_title.cc
  pg/segment.cc
  pg/wal_outcomes.cc
  pg/wal_reader.cc
  pg/wal_records.cc
  rules/diagnosis.cc
  rules/witness.cc
  state/catalog.cc
  state/intent_log.cc
  state/log_record.cc
  state/page_cache.cc
  state/provenance.cc
  state/salvage.cc
  state/second_copy.cc
  state/state_folder.cc
  state/trash.cc)
target_link_libraries(clogengine
  PUBLIC iosched fmt::fmt spdlog::spdlog
  PRIVATE PkgConfig::isal ${ROCKSDB_LIBRARY})
