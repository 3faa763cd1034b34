// The first file of a made-up WAL, for tests that have no server.

#pragma once

#include <utility>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/control_file.h"

namespace clogfs::test {

class WalFile {
 public:
  static constexpr const char* kPath = "pg_wal/000000010000000000000001";
  static constexpr WalLocation kStart = kMiB;
  static constexpr WalLocation kFirstRecord = kStart + 40;
  // The smallest that PostgreSQL can be built with, so that short records cross pages.
  static constexpr uint32_t kWalPageBytes = kKiB;

  explicit WalFile(uint64_t system_id) : system_id_(system_id) {
    BeginPage(0);
    Put(file_, system_id);
    Put<uint32_t>(file_, kMiB);
    Put(file_, kWalPageBytes);
  }

  // Adds one whose redo point is itself, and returns the pg_control that names it.
  ControlFile AddCheckpoint(Xid next_xid = 0) {
    const WalLocation here = kStart + file_.size();
    Bytes data;
    Put(data, here);
    Put<uint32_t>(data, 1);
    data.resize(24);
    Put(data, next_xid);
    data.resize(88);
    Add(0x0010, 0, data);
    return {.system_id = system_id_,
            .state = ClusterState::kInProduction,
            .checkpoint = here,
            .redo = here,
            .timeline = 1,
            .next_xid = next_xid,
            .wal_page_bytes = kWalPageBytes,
            .wal_segment_bytes = kMiB};
  }

  // The subtransactions follow the XID.
  void AddCommit(Xid xid, uint32_t subtransactions = 0) {
    Bytes data(8, '\0');
    Put<uint32_t>(data, 2);
    Put(data, subtransactions);
    for (uint32_t i = 1; i <= subtransactions; ++i) Put<Xid>(data, xid + i);
    Add(0x0180, xid, data);
  }

  Bytes Content() const {
    return file_ + Bytes(kWalPageBytes - file_.size() % kWalPageBytes, '\0');
  }

 private:
  void BeginPage(uint32_t continued) {
    const WalLocation address = kStart + file_.size();
    Put<uint16_t>(file_, 0);
    Put<uint16_t>(file_, continued > 0 ? 1 : 0);
    Put<uint32_t>(file_, 1);
    Put(file_, address);
    Put<uint64_t>(file_, continued);
  }

  // `kind` is the resource manager and the info.
  void Add(uint16_t kind, Xid xid, const Bytes& data) {
    Bytes body = "\xFE";
    Put<uint32_t>(body, data.size());
    body += data;
    if (file_.size() % kWalPageBytes == 0) BeginPage(0);
    Bytes record;
    Put<uint32_t>(record, 24 + body.size());
    Put(record, xid);
    Put(record, std::exchange(previous_, kStart + file_.size()));
    Put<uint32_t>(record, kind);
    Put(record, Crc32c(record, Crc32c(body)));
    record += body;
    for (size_t done = 0; done < record.size(); ++done) {
      if (file_.size() % kWalPageBytes == 0) BeginPage(record.size() - done);
      file_ += record[done];
    }
    file_.resize((file_.size() + 7) / 8 * 8);
  }

  const uint64_t system_id_;
  Bytes file_;
  WalLocation previous_ = 0;
};

}  // namespace clogfs::test
