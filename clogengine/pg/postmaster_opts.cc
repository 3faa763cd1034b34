#include "clogengine/pg/postmaster_opts.h"

#include "iosched/linux_disk.h"

namespace clogfs {

std::vector<std::string> ParsePostmasterOpts(std::string_view content) {
  // The server puts each argument in double quotes, and escapes nothing.
  content = content.substr(0, content.find_last_not_of("\r\n") + 1);
  const size_t program_end = content.find(" \"");
  if (content.empty() || (program_end != std::string_view::npos && !content.ends_with('"'))) {
    return {};
  }
  std::vector<std::string> words = {std::string(content.substr(0, program_end))};
  for (size_t start = program_end; start < content.size() - 2;) {
    const size_t end = std::min(content.find("\" \"", start + 2), content.size() - 1);
    words.emplace_back(content.substr(start + 2, end - start - 2));
    start = end + 1;
  }
  return words;
}

std::vector<std::string> LastServerCommand(const std::filesystem::path& data) try {
  constexpr size_t kLongestCommand = size_t{64} * 1024;
  const auto file = OpenLinuxDirectory(data)->Open("postmaster.opts", Access::kRead);
  return ParsePostmasterOpts(file->Read(0, kLongestCommand));
} catch (const std::system_error&) {
  return {};
}

std::filesystem::path LastServerBindir(const std::filesystem::path& data) {
  const std::vector<std::string> command = LastServerCommand(data);
  return command.empty() ? "" : std::filesystem::path(command.front()).parent_path();
}

}  // namespace clogfs
