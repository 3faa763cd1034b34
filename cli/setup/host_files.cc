#include "cli/setup/host_files.h"

#include <algorithm>
#include <fstream>
#include <sstream>

namespace clogfs::setup {

Lines LinesOf(const Path& file) {
  Lines lines;
  std::error_code unreadable;
  if (!is_regular_file(file, unreadable)) return lines;
  std::ifstream text(file);
  for (std::string line; std::getline(text >> std::ws, line);) {
    if (!line.starts_with('#') && !line.starts_with(';')) lines.push_back(line);
  }
  return lines;
}

bool Mentions(const Path& file, std::string_view words) {
  return std::ranges::any_of(LinesOf(file), [&](const std::string& line) {
    return line.find(words) != std::string::npos;
  });
}

std::vector<Path> Within(const Path& folder) {
  std::error_code unreadable;
  std::vector<Path> entries(std::filesystem::directory_iterator(folder, unreadable), {});
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string Setting(const Path& file, std::string_view name) {
  std::string value;
  for (const std::string& line : LinesOf(file)) {
    const size_t start = line.find_first_not_of(" \t=:", name.size());
    if (!line.starts_with(name) || start == name.size() || start == std::string::npos) continue;
    const bool quoted = line[start] == '\'' || line[start] == '"';
    const size_t end = quoted ? line.find(line[start], start + 1) : line.find(" #", start);
    value = line.substr(0, end).substr(quoted ? start + 1 : start);
    value.erase(value.find_last_not_of(" \t\r") + 1);
  }
  return value;
}

std::string Unescaped(const std::string& text, int base) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 3 >= text.size()) {
      plain += text[i];
      continue;
    }
    const std::string digits = base == 16 ? text.substr(i + 2, 2) : text.substr(i + 1, 3);
    plain += static_cast<char>(std::strtol(digits.c_str(), nullptr, base));
    i += 3;
  }
  return plain;
}

bool Host::IsCluster(const Path& folder) const {
  std::error_code missing;
  return folder.is_absolute() &&
         (equivalent(Rooted(folder), data.path, missing) ||
          weakly_canonical(Rooted(folder), missing) / "" == Path(data.path) / "");
}

bool Host::IsMountedBy(const std::string& line) const {
  std::string source;
  std::string target;
  std::string type;
  std::istringstream(line) >> source >> target >> type;
  const Path place = Unescaped(target, 8);
  return !source.starts_with('#') && type == "clogfs" &&
         (IsCluster(place) || IsCluster(place.parent_path()) ||
          (place.filename() == "pg_control" && IsCluster(place.parent_path().parent_path())));
}

}  // namespace clogfs::setup
