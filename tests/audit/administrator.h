// check, explain and repair on a simulated disk, and the clusters that they are tried on.

#pragma once

#include <gtest/gtest.h>

#include "clogengine/audit/native_survey.h"
#include "clogengine/audit/repair.h"
#include "tests/sim/cluster.h"

namespace clogfs::sim {

using Texts = std::vector<std::string>;

inline constexpr Xid kXidsPerPage = EntriesPerPage(Slru::kXact);
inline constexpr Xid kXidsPerSegment = kPagesPerSegment * kXidsPerPage;

inline const Texts kFiles = {"pg_xact/0000", "pg_xact/0001", "pg_xact/0002", "pg_xact/0003"};

template <typename Integer>
void PutAt(Bytes& bytes, size_t offset, Integer value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

inline Bytes ControlWithXids(const ControlFile& fields) {
  Bytes control = ControlImage(fields);
  PutAt(control, 48, fields.timeline);
  PutAt(control, 64, fields.next_xid);
  PutAt(control, 84, fields.oldest_xid);
  PutAt(control, 120, fields.oldest_active_xid);
  PutAt(control, 288, Crc32c({control.data(), 288}));
  return control;
}

// What the commands do, on a simulated disk.
class Administrator {
 public:
  explicit Administrator(DiskImage image) : cluster_(std::move(image)) {
    cluster_.clock().Advance(std::chrono::seconds(cluster_.image().serial()));
  }

  Cluster& cluster() { return cluster_; }

  CheckReport Look() { return Check(View(), cluster_.disk().Stores(), SlrusOf(kSimVersion)); }

  Texts Kinds() {
    Texts kinds;
    for (const Finding& finding : Look().findings) kinds.emplace_back(NameOf(finding.kind));
    return kinds;
  }

  Explanation Ask(Xid xid) { return Explain(View(), cluster_.disk().Stores(), {xid}); }

  RepairPlan Repair(const RepairWishes& wishes = {}) {
    const ClusterView view = View();
    Sources sources(view, cluster_.disk().Stores());
    RepairPlan plan = PlanRepair(view, Look(), sources, wishes);
    Repairer(view, cluster_.disk(), cluster_.clock()).Apply(plan, sources);
    return plan;
  }

  void Undo() {
    const ClusterView view = View();
    Repairer repairer(view, cluster_.disk(), cluster_.clock());
    repairer.Undo(repairer.PlanUndo());
  }

  void MountAndScrub(const EngineSettings& settings = SmallSettings()) {
    cluster_.Mount(settings);
    EXPECT_TRUE(cluster_.Scrub());
    cluster_.Unmount();
  }

  // Runs `action`, and returns the disks that a kill or a power cut at any point could leave.
  std::vector<DiskImage> Interruptions(const std::function<void()>& action) {
    std::vector<DiskImage> images;
    Random random(7);
    const auto note = [&] {
      images.insert(images.end(), {cluster_.image(), cluster_.image().OnlyDurable()});
      for (int cut = 0; cut < 4; ++cut) images.push_back(cluster_.image().AfterPowerCut(random));
    };
    cluster_.disk().Observe([&](const Call& call) {
      if (call.kind != Call::Kind::kRead) note();
      return 0;
    });
    action();
    cluster_.disk().Observe({});
    note();
    return images;
  }

 private:
  ClusterView View() {
    return ViewNativeFiles({"/data", kSimVersion}, cluster_.disk().OpenDirectory("."),
                           cluster_.disk().Stores(), false);
  }

  Cluster cluster_;
};

}  // namespace clogfs::sim
