#include "cli/setup/patroni.h"

#include <algorithm>

#include "clogengine/pg/process_title.h"

namespace clogfs::setup {
namespace {

// The files that running Patronis were given.
std::vector<Path> FilesOfRunningPatronis(const Host& host) {
  std::vector<Path> files;
  for (const Path& process : Within(host.Rooted("/proc"))) {
    bool is_patroni = false;
    for (const std::string& word : ReadCommandLine(process)) {
      std::error_code gone;
      if (is_patroni) files.push_back(read_symlink(process / "cwd", gone) / word);
      is_patroni = Path(word).filename() == "patroni";
    }
  }
  return files;
}

}  // namespace

Path FindPatroniFile(const Host& host) {
  std::vector<Path> files = FilesOfRunningPatronis(host);
  files.push_back(host.Rooted("/etc/patroni.yml"));
  for (const Path& file : Within(host.Rooted("/etc/patroni"))) {
    if (file.extension() == ".yml" || file.extension() == ".yaml") files.push_back(file);
  }
  const auto found = std::ranges::find_if(
      files, [&](const Path& file) { return host.IsCluster(Setting(file, "data_dir")); });
  return found != files.end() ? *found : Path();
}

bool IsWrapped(const Host& host, const Path& file) {
  return Mentions(host.Rooted(Setting(file, "bin_dir")) / "postgres", "clogfs run");
}

}  // namespace clogfs::setup
