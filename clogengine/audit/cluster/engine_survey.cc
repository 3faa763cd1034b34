#include "clogengine/audit/cluster/engine_survey.h"

#include "clogengine/engine.h"

namespace clogfs {
namespace {

class EngineSurvey final : public Survey {
 public:
  explicit EngineSurvey(Engine& engine) : engine_(engine) {}

  std::string WhyUnverified() override {
    if (engine_.TrustedCopy()) return "";
    const std::string why_off = engine_.Status().why_unprotected;
    return why_off.empty() ? "the cluster may have changed without clogfs"
                           : "protection is off: " + why_off;
  }

  FolderFacts List(Slru slru) override {
    NativeDirectory& folder = engine_.natives().at(slru);
    return FactsOfFolder(slru, folder.Stat(".").value(), folder.List("."),
                         engine_.TrustedCopy().get());
  }

  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) override {
    const std::shared_ptr<SecondCopy> copy = engine_.TrustedCopy();
    std::vector<SegmentFacts> facts = InspectBeside(copy.get(), slru, numbers);
    const bool differs = std::ranges::any_of(facts, [](auto& one) { return one.damaged.any(); });
    if (const auto wal = differs ? engine_.CompareWithWal(*copy) : nullptr) {
      facts =
          InspectBeside(wal->check.confirmed ? copy.get() : nullptr, slru, numbers, &wal->witness);
    }
    // A copy that was dropped meanwhile has missed writes.
    return !copy || engine_.TrustedCopy() == copy ? facts : InspectBeside(nullptr, slru, numbers);
  }

  Bytes Read(SegmentId segment, uint64_t offset, size_t size) override {
    Bytes bytes;
    try {
      engine_.Hold(segment, [&] { bytes = OpenByName(segment)->Read(offset, size); });
    } catch (const std::system_error&) {
      return {};
    }
    return bytes;
  }

 private:
  std::vector<SegmentFacts> InspectBeside(SecondCopy* copy, Slru slru,
                                          std::span<const SegmentNumber> numbers,
                                          const Witness* witness = nullptr) {
    return InspectEach(slru, numbers, [&](SegmentId segment) {
      SegmentFacts facts;
      engine_.Hold(segment, [&] {
        facts = FactsOfSegment(
            segment, engine_.natives().at(slru).Stat(SegmentName(segment)),
            [&] { return OpenByName(segment)->Read(0, kSegmentBytes); }, copy, witness);
      });
      return facts;
    });
  }

  // The engine may still have a file open that someone has replaced beneath the mounts.
  std::shared_ptr<TrackedFile> OpenByName(SegmentId segment) {
    NativeDirectory& folder = engine_.natives().at(segment.slru);
    const std::string name = SegmentName(segment);
    std::shared_ptr<TrackedFile> file = folder.Open(name, Access::kRead);
    if (file->Stat().st_ino == folder.Stat(name).value_or(FileStatus{}).st_ino) return file;
    folder.CloseReplacedFiles();
    return folder.Open(name, Access::kRead);
  }

  Engine& engine_;
};

}  // namespace

std::unique_ptr<Survey> MakeEngineSurvey(Engine& engine) {
  return std::make_unique<EngineSurvey>(engine);
}

}  // namespace clogfs
