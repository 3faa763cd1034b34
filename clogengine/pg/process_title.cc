#include "clogengine/pg/process_title.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "iosched/descriptor.h"

namespace clogfs {
namespace {

constexpr std::string_view kServerPrefix = "postgres: ";

// How titles begin, in all versions, and the roles they stand for.
constexpr std::array<std::pair<std::string_view, std::string_view>, 21> kRoles = {{
    {"checkpointer", "checkpointer"},  {"startup", "startup"},
    {"autovacuum", "autovacuum"},      {"background writer", "bgwriter"},
    {"writer process", "bgwriter"},    {"walwriter", "walwriter"},
    {"wal writer", "walwriter"},       {"walsender", "walsender"},
    {"wal sender", "walsender"},       {"walreceiver", "walreceiver"},
    {"wal receiver", "walreceiver"},   {"walsummarizer", "walsummarizer"},
    {"archiver", "archiver"},          {"logger", "logger"},
    {"stats collector", "stats"},      {"io worker", "ioworker"},
    {"bgworker:", "bgworker"},         {"parallel worker", "bgworker"},
    {"slotsync worker", "bgworker"},   {"logical replication", "bgworker"},
    {"background worker", "bgworker"},
}};

std::string_view RoleAtStartOf(std::string_view text) {
  for (const auto& [start, role] : kRoles) {
    if (text.starts_with(start) && (text.size() == start.size() || text[start.size()] == ' ')) {
      return role;
    }
  }
  return {};
}

}  // namespace

std::string ReadProcessTitle(pid_t process) {
  const Descriptor file(
      open(fmt::format("/proc/{}/cmdline", process).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 512> text{};
  if (read(file.get(), text.data(), text.size() - 1) <= 0) return {};
  std::string title = text.data();
  title.erase(title.find_last_not_of(' ') + 1);
  return title;
}

std::vector<std::string> ReadCommandLine(const std::string& process_folder) {
  std::vector<std::string> words;
  std::ifstream command(process_folder + "/cmdline");
  for (std::string word; std::getline(command, word, '\0');) words.push_back(word);
  return words;
}

std::string RoleIn(std::string_view title) {
  if (!title.starts_with(kServerPrefix)) return std::string(title.substr(title.rfind('/') + 1));
  title.remove_prefix(kServerPrefix.size());
  std::string_view role = RoleAtStartOf(title);
  // The setting cluster_name comes first, if it is set.
  if (const size_t colon = title.find(": "); role.empty() && colon != std::string_view::npos) {
    role = RoleAtStartOf(title.substr(colon + 2));
  }
  return std::string(role.empty() ? "backend" : role);
}

bool WaitsForLock(std::string_view title) {
  return title.starts_with(kServerPrefix) && title.ends_with(" waiting");
}

}  // namespace clogfs
