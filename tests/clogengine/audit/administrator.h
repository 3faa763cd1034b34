// check, explain and repair on a simulated disk, and the clusters that they are tried on.

#pragma once

#include <gtest/gtest.h>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/audit/repair/repairer.h"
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
