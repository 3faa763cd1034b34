// Where the hand-written cases of the simulation start.

#pragma once

#include <gtest/gtest.h>

#include "tests/sim/cluster.h"

namespace clogfs::sim {

inline Bytes Page(char fill) { return Bytes(kPageBytes, fill); }

inline CallObserver Failing(Call::Kind kind, InodeNumber inode) {
  return [=](const Call& call) { return call.kind == kind && call.inode == inode ? EIO : 0; };
}

// pg_xact/0000 has two pages, which are in the catalog and not in the cache.
class Scenario : public testing::Test {
 protected:
  Scenario() {
    cluster_.PutFile(kPath, Page('a') + Page('b'));
    cluster_.Mount();
    EXPECT_TRUE(cluster_.Scrub());
    cluster_.Unmount();
    cluster_.Mount();
    cluster_.Unmount();
    cluster_.Mount();
    cluster_.StartServer();
  }

  void Write(PageNumber page, char fill) {
    cluster_.xact().Write(cluster_.backend(), "0000", page * kPageBytes, Page(fill));
  }
  Bytes Read(PageNumber page) {
    return cluster_.xact().Read("0000", page * kPageBytes, kPageBytes);
  }
  InodeNumber Log() { return cluster_.image().Find(kLogPath); }

  static constexpr const char* kPath = "pg_xact/0000";
  Cluster cluster_;
};

}  // namespace clogfs::sim
