// Both ends of the control socket. Replies matter as much as requests, because root's commands
// listen to a daemon that runs as the data directory's owner.
//
// Each end turns any std::exception into an error message, so that is how an input is refused.

#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "cli/prometheus.h"
#include "cli/status_text.h"
#include "fusefs/client/status.h"
#include "fusefs/report/status_parts.h"
#include "fusefs/report/survey_request.h"
#include "tests/fuzz/targets.h"
#include "tests/sim/cluster.h"

namespace clogfs::fuzz {
namespace {

// What the other end makes of these bytes.
Json Received(ByteView message) {
  static const std::pair<Channel, Channel> ends = Channel::Pair();
  if (send(ends.first.fd(), message.data(), message.size(), MSG_DONTWAIT) < 0) {
    throw Problem("the message is too long to send");
  }
  return ends.second.Receive(std::chrono::milliseconds(0)).value();
}

// With a recorded segment, a damaged one and a stray file.
Engine& SurveyedEngine() {
  static const std::unique_ptr<sim::Cluster> cluster = [] {
    auto made = std::make_unique<sim::Cluster>();
    for (const char* name : {"0000", "0002", "stray"}) {
      made->PutFile(std::string("pg_xact/") + name, Bytes(kPageBytes, 'U'));
    }
    made->Mount();
    made->Scrub();
    made->Damage("pg_xact/0002", 1);
    return made;
  }();
  return cluster->engine();
}

// Asks one thing of each kind, as check does.
void AskEverything(Survey& survey) {
  survey.WhyUnverified();
  const std::vector<SegmentNumber> listed = survey.List(Slru::kXact).segments;
  Require(std::adjacent_find(listed.begin(), listed.end(), std::greater_equal()) == listed.end(),
          "segments are listed in order");
  Require(listed.empty() || listed.back() <= 0xFFF, "only segments that can exist are listed");
  const std::array<SegmentNumber, 2> numbers = {0, 2};
  Require(survey.Inspect(Slru::kXact, numbers).size() == numbers.size(), "each segment has facts");
  Require(survey.Read({Slru::kXact, 0}, 8, 4).size() <= 4, "no more is read than was asked for");
}

struct Conversation {
  std::vector<Bytes> requests;
  Bytes replies;  // One to a line.
};

Conversation SampleConversation() {
  Conversation said;
  AskEverything(*MakeDaemonSurvey([&](const Json& request) {
    said.requests.push_back(JsonText(request));
    Json reply = AnswerSurvey(SurveyedEngine(), request);
    said.replies += JsonText(reply) + "\n";
    return reply;
  }));
  return said;
}

std::vector<Bytes> RequestSeeds() { return SampleConversation().requests; }

// No other command has anything to parse but its name.
bool AnswerRequest(ByteView input) {
  Json reply;
  try {
    const Json request = Received(input);
    if (request.value("command", "") != "survey") return false;
    reply = AnswerSurvey(SurveyedEngine(), request);
  } catch (const std::exception&) {
    return false;
  }
  Require(Received(JsonText(reply)) == reply, "a reply arrives whole");
  Require(SurveyedEngine().counters().pages_healed == 0, "a survey heals nothing");
  return true;
}

std::vector<Bytes> SurveyReplySeeds() { return {SampleConversation().replies}; }

bool ReadSurveyReplies(ByteView input) {
  std::istringstream replies{Bytes(input)};
  try {
    AskEverything(*MakeDaemonSurvey([&](const Json& /*request*/) {
      std::string line;
      std::getline(replies, line);
      return Received(line);
    }));
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

// Every key, as for a data directory with no daemon.
Json UnmountedStatus() {
  std::string folder = std::filesystem::temp_directory_path() / "clogfs-fuzz-XXXXXX";
  Require(mkdtemp(folder.data()) != nullptr, "a scratch folder can be made");
  std::filesystem::create_directory(folder + "/global");
  Json report = FetchStatus({folder, kPostgres13, geteuid(), getegid()});
  std::filesystem::remove_all(folder);
  report["data_directory"] = report["log_file"] = "/srv/pg/main";
  return report;
}

// With every key that a daemon fills in.
Json MountedStatus() {
  Json report = UnmountedStatus();
  for (Json& value : report) {
    if (value.is_null()) value = 1;
  }
  for (const char* key : {"mounted", "deferring", "protected", "mounts_hidden"}) report[key] = true;
  for (const char* key : {"clogfs_version", "mode", "sync_method", "doubt"}) report[key] = "text";
  report["latencies"] = Json::object();
  for (const char* key : {"healed_segments", "lost_segments", "damaged_segments",
                          "replaced_segments", "exposed_pids"})
    report[key] = Json::array();
  report["server_running"] = true;
  return report;
}

// A reply may leave keys out, which keeps these short.
std::vector<Bytes> StatusReplySeeds() {
  const DamageReport damage{.healings = {{.pages = 2}}, .lost = {{{Slru::kXact, 1}, 0b110}}};
  Activity activity(kPostgres13);
  activity.End({.kind = Event::Kind::kWrite, .start = std::chrono::steady_clock::now()});
  Json writes = LatenciesJson(activity).at("write");
  writes["sum_seconds"] = 0.5;
  for (Json& count : writes["buckets"]) count = 1;
  return {JsonText(UnmountedStatus()), JsonText(MountedStatus()),
          JsonText({{"latencies", {{"write", writes}}}}),
          JsonText({{"healed_segments", HealedSegmentsJson(damage, kPostgres13)},
                    {"lost_segments", SegmentsJson(damage.lost, kPostgres13)}})};
}

bool ShowStatusReply(ByteView input) {
  static const Json kOtherKeys = MountedStatus();
  try {
    const Json reply = Received(input);
    Json report = kOtherKeys;
    report.update(reply);
    PrometheusText("/srv/pg/main", report, {});
    StatusText(report);
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

}  // namespace

Target RequestTarget() { return {"request", RequestSeeds, AnswerRequest}; }
Target StatusReplyTarget() { return {"status_reply", StatusReplySeeds, ShowStatusReply}; }
Target SurveyReplyTarget() { return {"survey_reply", SurveyReplySeeds, ReadSurveyReplies}; }

}  // namespace clogfs::fuzz
