#include "cli/doctor/setup_signs.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace clogfs::doctor {
namespace {

using std::filesystem::path;
using Lines = std::vector<std::string>;

// Without indentation and comments. What cannot be read has none.
Lines LinesOf(const path& file) {
  Lines lines;
  std::error_code unreadable;
  if (!is_regular_file(file, unreadable)) return lines;
  std::ifstream text(file);
  for (std::string line; std::getline(text >> std::ws, line);) {
    if (!line.starts_with('#') && !line.starts_with(';')) lines.push_back(line);
  }
  return lines;
}

bool Mentions(const path& file, std::string_view words) {
  return std::ranges::any_of(LinesOf(file), [&](const std::string& line) {
    return line.find(words) != std::string::npos;
  });
}

std::vector<path> Within(const path& folder) {
  std::error_code unreadable;
  return {std::filesystem::directory_iterator(folder, unreadable), {}};
}

// The last value in lines such as `name = 'value' # comment` or `name: value`.
std::string Setting(const path& file, std::string_view name) {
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

// Undoes fstab's "\040" for base 8, and systemd's "\x2d" for base 16.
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

class Search {
 public:
  Search(const DataDirectory& data, path root) : data_(data), root_(std::move(root)) {}

  path Run() const {
    if (FstabNamesIt()) return root_ / "etc/fstab";
    for (const path& folder : Within(root_ / "etc/systemd/system")) {
      for (const path& file : Within(folder)) {
        if (NamesItsService(file.filename()) || IsItsDropIn(file)) return file;
      }
    }
    std::vector<path> patroni = Within(root_ / "etc/patroni");
    patroni.push_back(root_ / "etc/patroni.yml");
    const auto found = std::ranges::find_if(patroni, [&](const path& file) {
      return IsIt(Setting(file, "data_dir")) &&
             Mentions(Rooted(Setting(file, "bin_dir")) / "postgres", "clogfs run");
    });
    return found != patroni.end() ? *found : path();
  }

 private:
  path Rooted(const path& absolute) const { return root_ / absolute.relative_path(); }

  bool IsIt(const path& folder) const {
    std::error_code missing;
    return folder.is_absolute() && equivalent(Rooted(folder), data_.path, missing);
  }

  bool FstabNamesIt() const {
    return std::ranges::any_of(LinesOf(root_ / "etc/fstab"), [&](const std::string& line) {
      std::string source;
      std::string target;
      std::string type;
      std::istringstream(line) >> source >> target >> type;
      const path place = Unescaped(target, 8);
      return type == "clogfs" && (IsIt(place) || IsIt(place.parent_path()));
    });
  }

  // Whether the text has the name of this cluster's clogfs@.service.
  bool NamesItsService(const std::string& text) const {
    constexpr std::string_view kPrefix = "clogfs@";
    const size_t start = text.find(kPrefix);
    if (start == std::string::npos) return false;
    std::string instance =
        text.substr(0, text.find(".service", start)).substr(start + kPrefix.size());
    std::ranges::replace(instance, '-', '/');
    return IsIt("/" + Unescaped(instance, 16));
  }

  bool IsItsDropIn(const path& file) const {
    if (file.extension() != ".conf" || !Mentions(file, "clogfs")) return false;
    const auto names_it = [&](const std::string& line) { return NamesItsService(line); };
    if (std::ranges::any_of(LinesOf(file), names_it)) return true;

    const std::string version = data_.version.Name();
    const std::string folder = file.parent_path().filename();
    if (folder == fmt::format("postgresql-{}.service.d", version)) {
      return IsIt(fmt::format("/var/lib/pgsql/{}/data", version));
    }
    return std::ranges::any_of(Within(root_ / "etc/postgresql" / version), [&](const path& debian) {
      const std::string own =
          fmt::format("postgresql@{}-{}.service.d", version, debian.filename().native());
      return (folder == own || folder == "postgresql@.service.d") &&
             IsIt(Setting(debian / "postgresql.conf", "data_directory"));
    });
  }

  const DataDirectory& data_;
  const path root_;
};

}  // namespace

SetupSigns FindSetupSigns(const DataDirectory& data, const path& root) {
  return {Search(data, root).Run(),
          Mentions(data.PathOf("backup_label.old"), "BACKUP METHOD: pg_rewind") ||
              Mentions(data.PathOf("backup_label"), "BACKUP METHOD: pg_rewind")};
}

}  // namespace clogfs::doctor
