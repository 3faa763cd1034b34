#include "fusefs/report/trace_line.h"

#include <system_error>

#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/entries.h"
#include "clogengine/pg/process_title.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {
namespace {

using Kind = Event::Kind;

const char* OperationOf(Kind kind) {
  if (kind == Kind::kBarrier) return "barrier";
  return kind == Kind::kWrite || kind == Kind::kControlWrite ? "write" : "fsync";
}

const char* ResultOf(const Event& event) {
  if (event.error != 0) return "failed";
  if (event.kind == Kind::kDeferredFsync) return "deferred";
  return event.kind == Kind::kWrite || event.kind == Kind::kControlWrite ? "written" : "synced";
}

// A write covers its pages, and an fsync the whole segment.
void AddPlace(const Event& event, SegmentId segment, Json& line) {
  EntryRange entries = EntriesOf(segment);
  if (event.kind == Kind::kWrite) {
    if (event.size == 0 || event.offset + event.size > kSegmentBytes) return;
    const PageNumber first = event.offset / kPageBytes;
    const PageNumber last = (event.offset + event.size - 1) / kPageBytes;
    line["page"] = first;
    line["pages"] = last - first + 1;
    entries = EntriesOf(segment, first, last);
  }
  line["entry"] = EntryNoun(segment.slru);
  line["first"] = entries.first;
  line["last"] = entries.last;
}

}  // namespace

std::string TraceLines::Describe(const Event& event) {
  using std::chrono::microseconds;
  const auto began =
      std::chrono::system_clock::now() - (std::chrono::steady_clock::now() - event.start);
  Json line = Json::object();
  line["time_us"] = std::chrono::floor<microseconds>(began.time_since_epoch()).count();
  line["operation"] = OperationOf(event.kind);
  if (event.kind == Kind::kBarrier) {
    line["files"] = event.size;
  } else {
    line["pid"] = event.caller;
    if (const std::string& name = NameOf(event.caller); !name.empty()) line["process"] = name;
    const std::string within = event.path == "." ? "" : "/" + event.path;
    line["file"] = event.slru ? SlruPath(*event.slru, version_) + within : kControlFilePath;
  }
  if (event.kind == Kind::kWrite || event.kind == Kind::kControlWrite) line["bytes"] = event.size;
  if (const auto segment = event.slru ? ParseSegmentName(*event.slru, event.path) : std::nullopt) {
    AddPlace(event, *segment, line);
  }
  line["result"] = ResultOf(event);
  if (event.error != 0) line["error"] = std::generic_category().message(event.error);
  line["duration_us"] = std::chrono::round<microseconds>(event.duration).count();
  return JsonText(line);
}

const std::string& TraceLines::NameOf(pid_t process) {
  const auto [known, is_new] = names_.try_emplace(process);
  if (is_new) known->second = RoleIn(ReadProcessTitle(process));
  return known->second;
}

}  // namespace clogfs
