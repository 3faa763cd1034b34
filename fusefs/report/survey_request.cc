#include "fusefs/report/survey_request.h"

#include "clogengine/audit/cluster/engine_survey.h"

namespace clogfs {
namespace {

// These keep a reply within one message.
constexpr size_t MostRuns(Slru slru) { return slru == Slru::kWideMembers ? 500 : 1500; }
constexpr size_t kMostBytesRead = kPageBytes;

// A terabyte of members. No other SLRU has names for so many.
constexpr uint64_t kMostSegmentsListed = 1 << 22;

// Segments travel as runs of numbers, each its first and its last.
using Runs = std::vector<std::array<SegmentNumber, 2>>;

Runs RunsFrom(Slru slru, std::span<const SegmentNumber> numbers, SegmentNumber least = 0) {
  Runs runs;
  for (const SegmentNumber number : numbers) {
    if (number < least) continue;
    if (runs.empty() || runs.back()[1] + 1 != number) {
      if (runs.size() == MostRuns(slru)) break;
      runs.push_back({number, number});
    }
    runs.back()[1] = number;
  }
  return runs;
}

// As one flat list, since building JSON values would otherwise take as long as the checksums.
constexpr std::array kPageSets = {
    &SegmentFacts::blank,         &SegmentFacts::recorded,  &SegmentFacts::damaged,
    &SegmentFacts::lost,          &SegmentFacts::unsettled, &SegmentFacts::impossible,
    &SegmentFacts::sub_committed, &SegmentFacts::disputed,  &SegmentFacts::condemned};
constexpr size_t kNumbersPerSegment = 5 + kPageSets.size();

void Pack(const SegmentFacts& facts, std::vector<uint64_t>& out) {
  out.insert(out.end(), {facts.file.mode, facts.file.owner, static_cast<uint64_t>(facts.file.error),
                         facts.size, facts.ends_blank ? 1U : 0U});
  for (const auto pages : kPageSets) out.push_back((facts.*pages).to_ulong());
}

SegmentFacts Unpack(std::span<const uint64_t> in) {
  SegmentFacts facts{
      .file = {static_cast<mode_t>(in[0]), static_cast<uid_t>(in[1]), static_cast<int>(in[2])},
      .size = in[3],
      .ends_blank = in[4] != 0};
  for (size_t i = 0; i < kPageSets.size(); ++i) facts.*kPageSets[i] = in[5 + i];
  return facts;
}

// The daemon is its owner's, and may not make root's commands loop or fill the memory.
void RequireSensibleReply(bool sensible) {
  if (sensible) return;
  throw Problem("the daemon's reply does not fit the request",
                "It may be of another release of clogfs.", "Unmount, and mount again.");
}

class DaemonSurvey final : public Survey {
 public:
  explicit DaemonSurvey(SurveyExchange exchange) : exchange_(std::move(exchange)) {}

  std::string WhyUnverified() override { return Ask({{"ask", "lineage"}}).at("doubt"); }

  FolderFacts List(Slru slru) override {
    FolderFacts facts;
    for (Runs runs(MostRuns(slru)); runs.size() == MostRuns(slru);) {
      const SegmentNumber from = facts.segments.empty() ? 0 : facts.segments.back() + 1;
      const Json reply = Ask({{"ask", "list"}, {"slru", slru}, {"from", from}});
      facts.file = {reply.at("mode"), reply.at("owner")};
      reply.at("strays").get_to(facts.strays);
      reply.at("stray_count").get_to(facts.stray_count);
      reply.at("runs").get_to(runs);
      for (const auto& [first, last] : runs) {
        RequireSensibleReply((facts.segments.empty() || first > facts.segments.back()) &&
                             first <= last &&
                             last - first < kMostSegmentsListed - facts.segments.size() &&
                             ParseSegmentName(slru, SegmentName({slru, last})));
        for (SegmentNumber number = first; number <= last; ++number)
          facts.segments.push_back(number);
      }
    }
    return facts;
  }

  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) override {
    const std::vector<SegmentNumber> segments(numbers.begin(), numbers.end());
    const std::vector<uint64_t> packed =
        Ask({{"ask", "facts"}, {"slru", slru}, {"segments", segments}}).at("facts");
    RequireSensibleReply(packed.size() == numbers.size() * kNumbersPerSegment);
    std::vector<SegmentFacts> facts;
    for (size_t at = 0; at < packed.size(); at += kNumbersPerSegment) {
      facts.push_back(Unpack(std::span(packed).subspan(at)));
    }
    return facts;
  }

  Bytes Read(SegmentId segment, uint64_t offset, size_t size) override {
    Bytes content;
    for (size_t most = kMostBytesRead; content.size() < size && most == kMostBytesRead;) {
      const std::vector<uint8_t> piece = Ask({{"ask", "read"},
                                              {"slru", segment.slru},
                                              {"segment", segment.number},
                                              {"offset", offset + content.size()},
                                              {"size", size - content.size()}})
                                             .at("bytes");
      RequireSensibleReply(piece.size() <= size - content.size());
      content.append(piece.begin(), piece.end());
      most = piece.size();
    }
    return content;
  }

 private:
  Json Ask(Json request) const {
    request["command"] = "survey";
    return exchange_(request);
  }

  const SurveyExchange exchange_;
};

}  // namespace

Json AnswerSurvey(Engine& engine, const Json& request) {
  const std::unique_ptr<Survey> survey = MakeEngineSurvey(engine);
  const std::string ask = request.at("ask");
  if (ask == "lineage") return {{"doubt", survey->WhyUnverified()}};
  const Slru slru = request.at("slru");
  if (ask == "list") {
    const FolderFacts facts = survey->List(slru);
    return {{"mode", facts.file.mode},
            {"owner", facts.file.owner},
            {"strays", facts.strays},
            {"stray_count", facts.stray_count},
            {"runs", RunsFrom(slru, facts.segments, request.at("from"))}};
  }
  if (ask == "read") {
    const Bytes bytes = survey->Read({slru, request.at("segment")}, request.at("offset"),
                                     std::min(request.at("size").get<size_t>(), kMostBytesRead));
    return {{"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  }
  const std::vector<SegmentNumber> numbers = request.at("segments");
  if (ask != "facts" || numbers.size() > Survey::kMostSegmentsAtOnce) {
    throw Problem("the daemon does not know this request", "It is older than this program.",
                  "\"clogfs upgrade\" has this program take its place.");
  }
  std::vector<uint64_t> packed;
  for (const SegmentFacts& facts : survey->Inspect(slru, numbers)) Pack(facts, packed);
  return {{"facts", packed}};
}

std::unique_ptr<Survey> MakeDaemonSurvey(SurveyExchange exchange) {
  return std::make_unique<DaemonSurvey>(std::move(exchange));
}

}  // namespace clogfs
