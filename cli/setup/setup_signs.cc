#include "cli/setup/setup_signs.h"

#include <algorithm>
#include <regex>

#include "cli/setup/patroni.h"
#include "cli/setup/units.h"

namespace clogfs::setup {
namespace {

bool IsItsDropIn(const Host& host, const Path& file, const std::string& unit) {
  if (file.extension() != ".conf" || !Mentions(file, "clogfs")) return false;
  const auto names_it = [&](const std::string& line) { return NamesItsService(host, line); };
  if (std::ranges::any_of(LinesOf(file), names_it)) return true;
  if (!Mentions(file, "clogfs run") && !Mentions(file, "clogfs@")) return false;

  const std::string folder = file.parent_path().filename();
  if (folder == unit + ".d" ||
      (folder == "postgresql@.service.d" && unit.starts_with("postgresql@")))
    return true;
  // With the unit or its settings gone, only the packages' usual places tell.
  static const std::regex packaged(R"(postgresql(@|-)([\d.]+)(?:-(.*))?\.service\.d)");
  std::smatch name;
  return unit.empty() && std::regex_match(folder, name, packaged) &&
         host.IsCluster(
             name.format(name[1] == "@" ? "/var/lib/postgresql/$2/$3" : "/var/lib/pgsql/$2/data"));
}

}  // namespace

std::vector<Path> SetupFiles(const Host& host) {
  std::vector<Path> files;
  const Path fstab = host.Rooted("/etc/fstab");
  const auto mounts_it = [&](const std::string& line) { return host.IsMountedBy(line); };
  if (std::ranges::any_of(LinesOf(fstab), mounts_it)) files.push_back(fstab);
  const std::string unit = FindServerUnit(host).value_or(ServerUnit{}).name;
  for (const Path& folder : Within(host.Rooted(kLocalUnits))) {
    for (const Path& file : Within(folder)) {
      if (NamesItsService(host, file.filename()) || IsItsDropIn(host, file, unit))
        files.push_back(file);
    }
  }
  const Path patroni = FindPatroniFile(host);
  if (!patroni.empty() && IsWrapped(host, patroni)) files.push_back(patroni);
  return files;
}

SetupSigns FindSetupSigns(const Host& host) {
  const std::vector<Path> files = SetupFiles(host);
  return {files.empty() ? "" : files.front(),
          Mentions(host.data.PathOf("backup_label.old"), "BACKUP METHOD: pg_rewind") ||
              Mentions(host.data.PathOf("backup_label"), "BACKUP METHOD: pg_rewind")};
}

}  // namespace clogfs::setup
