#include "cli/evidence_options.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "clogengine/audit/judge/references.h"
#include "clogengine/base/numbers.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {

void SourceFlags::AddTo(CLI::App& app) {
  constexpr uint64_t kMostJobs = 1024;
  app.add_option(
         "--from", paths_,
         "A standby's data directory, an unpacked backup or a folder of WAL; may be repeated")
      ->type_name("DIR")
      ->allow_extra_args(false);
  app.add_option_function<std::string>(
         "--restore-command", [this](const std::string& command) { command_ = command; },
         "Fetches archived WAL, with %f and %p as in postgresql.conf")
      ->type_name("CMD");
  AddNumber(app, "--restore-timeout", timeout_seconds_, 1, 86400,
            "How long that command may take for one file (default: 60)", "SECONDS");
  AddNumber(app, "--jobs", Jobs(), 1, kMostJobs, "How many cores may read (default: all)");
}

SourceOptions SourceFlags::Read(DataDirectory& data) const {
  const passwd* user = getpwuid(data.owner);
  const std::string owner =
      ShellWord(user != nullptr ? user->pw_name : fmt::format("#{}", data.owner));
  if (std::getenv("SUDO_USER") != nullptr) {
    data.call.as_owner = fmt::format("sudo -u {} ", owner);
    data.call.sudo = geteuid() == 0 ? "sudo " : data.call.as_owner;
  } else if (geteuid() == 0) {
    data.call.as_owner = fmt::format("runuser -u {} -- ", owner);
  }
  for (const std::string& path : paths_)
    data.call.sources +=
        " --from " + ShellWord(std::filesystem::absolute(path.empty() ? "." : path));
  if (command_) data.call.sources += " --restore-command " + ShellWord(*command_);
  if (std::chrono::seconds(timeout_seconds_) != SourceOptions().restore_timeout)
    data.call.sources += fmt::format(" --restore-timeout {}", timeout_seconds_);
  if (Jobs() != all_jobs_) data.call.sources += fmt::format(" --jobs {}", Jobs());
  if (command_) RequireRestoreCommand(*command_);
  // Backup tools look for their settings and keys in the home of the server's user.
  if (command_) TakeOwnersEnvironment(data);
  return {paths_, command_.value_or(""), std::chrono::seconds(timeout_seconds_)};
}

void QuestionFlags::AddTo(CLI::App& app, const std::string& verb) {
  app.add_option("--segment", segments_,
                 verb + " this segment, such as pg_xact/0000; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  app.add_option("--xid", xids_, verb + " this transaction; may be repeated")
      ->type_name("XID")
      ->allow_extra_args(false);
}

std::string QuestionFlags::Words() const {
  std::string words;
  for (const std::string& xid : xids_) words += " --xid " + ShellWord(xid);
  for (const std::string& file : segments_) words += " --segment " + ShellWord(file);
  return words;
}

Question QuestionFlags::Read(PostgresVersion version) const {
  Question question;
  for (const std::string& xid : xids_) question.xids.push_back(ParseXid(xid));
  for (const std::string& file : segments_)
    question.segments.push_back(ParseSegmentPath(file, version));
  return question;
}

GivenXid ParseXid(std::string_view text) {
  const std::string number = CLI::detail::trim_copy(std::string(text));
  if (const size_t colon = number.find_first_of(":/"); colon != std::string::npos) {
    const auto epoch = ParseNumber<uint32_t>(number.substr(0, colon));
    const auto xid = ParseNumber<Xid>(number.substr(colon + 1));
    if (epoch && xid) return {*xid, epoch};
  } else if (const std::optional<uint64_t> full = ParseNumber<uint64_t>(number)) {
    const auto epoch = static_cast<uint32_t>(*full >> 32);
    return {static_cast<Xid>(*full), epoch != 0 ? std::optional(epoch) : std::nullopt};
  }
  throw Problem(fmt::format("{:?} is not a transaction ID", text), "",
                "Give a decimal number, as in a row's xmin or as txid_current() prints it.",
                Problem::Kind::kUsage);
}

Entry ParseMultixact(std::string_view text) {
  if (const auto multixact = ParseNumber<Entry>(CLI::detail::trim_copy(std::string(text))))
    return *multixact;
  throw Problem(fmt::format("{:?} is not a multixact ID", text), "",
                "Give a decimal number of 32 bits, as in a row's xmax.", Problem::Kind::kUsage);
}

SegmentId ParseSegmentPath(const std::string& path, PostgresVersion version) {
  const size_t name_at = path.rfind('/') + 1;
  std::string name = path.substr(name_at);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter & 0xFF));
  for (const Slru slru : SlrusOf(version)) {
    const std::optional<SegmentId> segment = ParseSegmentName(slru, name);
    if (segment && ("/" + path.substr(0, name_at)).ends_with("/" + SlruPath(slru, version) + "/"))
      return *segment;
  }
  if (const std::string cause = CauseOfTransientFile(path); !cause.empty()) {
    throw Problem(fmt::format("{:?} needs a restart, and no repair", path), "", cause,
                  Problem::Kind::kUsage);
  }
  throw Problem(fmt::format("{:?} is not a segment", path), "",
                "Give it as the server's message does, such as pg_multixact/offsets/0003.",
                Problem::Kind::kUsage);
}

void BecomeOwnerOfClusterOrBackup(const DataDirectory& data) {
  if (data.owner == 0) return;
  RequireRootOrOwner(data);
  BecomeOwner(data);
}

}  // namespace clogfs
