// check, explain and repair on a simulated disk, and the clusters that they are tried on.

#pragma once

#include <gtest/gtest.h>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/audit/repair/rescue.h"
#include "clogengine/audit/report/explain.h"
#include "tests/sim/cluster.h"

namespace clogfs::sim {

using Texts = std::vector<std::string>;

inline constexpr Xid kXidsPerPage = EntriesPerPage(Slru::kXact);
inline constexpr Xid kXidsPerSegment = kPagesPerSegment * kXidsPerPage;

inline const Texts kFiles = {"pg_xact/0000", "pg_xact/0001", "pg_xact/0002", "pg_xact/0003"};

// Commits, as a server writes them. In the first segment, XIDs 0 to 2 have none.
inline Bytes Commits(size_t bytes) { return "@" + Bytes(bytes - 1, 'U'); }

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
  PutAt(control, 224, fields.wal_page_bytes);
  PutAt(control, 228, fields.wal_segment_bytes);
  PutAt(control, 288, Crc32c({control.data(), 288}));
  return control;
}

// The facts as a daemon would give them, which knows more than the files show.
class MarkedSurvey final : public Survey {
 public:
  using Marker = std::function<void(SegmentFacts&)>;

  MarkedSurvey(std::unique_ptr<Survey> plain, Marker mark)
      : plain_(std::move(plain)), mark_(std::move(mark)) {}

  std::string WhyUnverified() override { return plain_->WhyUnverified(); }
  FolderFacts List(Slru slru) override { return plain_->List(slru); }
  Bytes Read(SegmentId segment, uint64_t offset, size_t size) override {
    return plain_->Read(segment, offset, size);
  }
  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) override {
    std::vector<SegmentFacts> all = plain_->Inspect(slru, numbers);
    if (slru == Slru::kXact && mark_) std::ranges::for_each(all, mark_);
    return all;
  }

 private:
  const std::unique_ptr<Survey> plain_;
  const Marker mark_;
};

// What the commands do, on a simulated disk.
class Administrator {
 public:
  explicit Administrator(DiskImage image) : cluster_(std::move(image)) {
    cluster_.clock().Advance(std::chrono::seconds(cluster_.image().serial()));
    // The commands must also cope with damage that a mount has taken for good, as 0.1.0 did.
    cluster_.UseInspector([](const Inspection&) { return std::vector<Damage>(); });
  }

  Cluster& cluster() { return cluster_; }

  // These clusters have nothing but the SLRUs, so only what is said of those counts here. Since no
  // table can be read, every unknown entry is needed.
  std::vector<Finding> Look() {
    return Judge(View(), {.evidence = {.time = std::chrono::minutes(1)}}).JudgeForAStart().findings;
  }

  Texts Kinds() {
    Texts kinds;
    for (const Finding& finding : Look()) kinds.emplace_back(NameOf(finding.kind));
    return kinds;
  }

  Explanation Ask(Xid xid) {
    Judge judge(View(), {});
    return Explain(judge, {xid});
  }

  RepairPlan Repair(const RescueOptions& options = {}) {
    const ClusterView view = View();
    Repairer repairer(view, cluster_.disk(), cluster_.clock());
    Rescue rescue([this] { return View(); }, options, repairer);
    RepairPlan plan = rescue.plan();
    plan.directories.clear();
    repairer.Apply(plan, std::bind_front(&Judge::ImageOf, &rescue.judge()), {});
    std::erase_if(plan.leftovers,
                  [](const Leftover& one) { return !one.file.starts_with("pg_xact"); });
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

  // Changes the facts of each segment of pg_xact from now on.
  void Mark(MarkedSurvey::Marker mark) { mark_ = std::move(mark); }

  ClusterView View() {
    ClusterView view = ViewNativeFiles({"/data", kSimVersion}, cluster_.disk().OpenDirectory("."),
                                       cluster_.disk().Stores(), false);
    view.survey = std::make_unique<MarkedSurvey>(std::move(view.survey), mark_);
    return view;
  }

 private:
  Cluster cluster_;
  MarkedSurvey::Marker mark_;
};

}  // namespace clogfs::sim
