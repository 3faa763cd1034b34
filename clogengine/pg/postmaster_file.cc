#include "clogengine/pg/postmaster_file.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "clogengine/base/numbers.h"

namespace clogfs {
namespace {

// Two of its lines are paths.
constexpr size_t kMostPostmasterFileBytes = 4 * kKiB;

pid_t PidOn(std::string_view line) {
  if (line.starts_with('-')) line.remove_prefix(1);  // Single-user mode.
  return std::max(LeadingNumber<pid_t>(line), 0);
}

}  // namespace

PostmasterFile ParsePostmasterFile(std::string_view content) {
  std::istringstream text{std::string(content)};
  std::array<std::string, 7> lines;
  for (std::string& line : lines) std::getline(text, line);
  const auto& [pid, data_directory, start_time, port, socket_folder, address, memory] = lines;

  PostmasterFile file{.pid = PidOn(pid),
                      .run = pid + "\n" + data_directory + "\n" + start_time,
                      .data_directory = data_directory,
                      .socket_folder = socket_folder,
                      .socket_name = ".s.PGSQL." + port};
  PostmasterFile::SharedMemory segment;
  if (std::istringstream(memory) >> segment.key >> segment.id) file.shared_memory = segment;
  return file;
}

std::optional<PostmasterFile> ReadPostmasterFile(Directory& folder, const std::string& name) try {
  const std::unique_ptr<File> opened = folder.Open(name, Access::kRead);
  PostmasterFile file = ParsePostmasterFile(opened->Read(0, kMostPostmasterFileBytes));
  const timespec modified = opened->Stat().st_mtim;
  file.modified = {modified.tv_sec, modified.tv_nsec};
  return file;
} catch (const std::system_error& error) {
  if (error.code() != std::errc::no_such_file_or_directory) throw;
  return std::nullopt;
}

}  // namespace clogfs
