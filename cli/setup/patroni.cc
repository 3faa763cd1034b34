#include "cli/setup/patroni.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "cli/setup/units.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/postmaster_opts.h"

namespace clogfs::setup {
namespace {

constexpr std::array kWrappedPrograms = {"postgres", "pg_controldata", "pg_rewind"};
// The old bin_dir line stays in the file, behind this.
constexpr std::string_view kOldLine = "#clogfs disable restores:";
constexpr std::string_view kNewLine = "  # set by clogfs enable";
constexpr const char* kPatroniUnit = "patroni.service";

Path WrappersOf(const Host& host) { return Path("/etc/clogfs") / EscapedPath(host.data.path); }

// The files that running Patronis were given.
std::vector<Path> FilesOfRunningPatronis(const Host& host) {
  std::vector<Path> files;
  for (const Path& process : Within(host.Rooted("/proc"))) {
    std::ifstream command(process / "cmdline");
    bool is_patroni = false;
    for (std::string word; std::getline(command, word, '\0');) {
      std::error_code gone;
      if (is_patroni) files.push_back(read_symlink(process / "cwd", gone) / word);
      is_patroni = Path(word).filename() == "patroni";
    }
  }
  return files;
}

size_t IndentOf(const std::string& line) {
  return std::min(line.find_first_not_of(" \t"), line.size());
}

bool Sets(const std::string& line, const std::string& name) {
  return line.substr(IndentOf(line)).starts_with(name + ":");
}

void MakeWrappers(const Path& folder, const Path& real, const Path& shared, const Path& file) {
  for (const Path& program : Within(real)) ReplaceLink(folder / program.filename(), program);
  for (const char* name : kWrappedPrograms)
    ReplaceLink(folder / name, shared / "patroni/bin" / name);
  ReplaceLink(folder / "patroni.yml", file);
  WriteAt(folder / "clogfs-options", "--visible\n").make();
}

}  // namespace

Path FindPatroniFile(const Host& host) {
  std::vector<Path> files = FilesOfRunningPatronis(host);
  std::error_code missing;
  files.push_back(read_symlink(host.Rooted(WrappersOf(host)) / "patroni.yml", missing));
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

void Wrap(const Host& host, const Path& file, const Path& shared, Plan& plan) {
  const std::string given = Setting(file, "bin_dir");
  const Path real = given.empty() ? LastServerBindir(host.data.path) : Path(given);
  if (!real.is_absolute() || !exists(real / "pg_ctl")) {
    throw Problem("cannot tell where Patroni finds PostgreSQL's programs", "",
                  fmt::format("Set postgresql.bin_dir in {}.", ShellWord(file)));
  }
  const Path folder = WrappersOf(host);
  plan.changes.push_back(
      {"fill", "filled", fmt::format("{} with links to {}", ShellWord(folder), ShellWord(real)),
       [=] { MakeWrappers(host.Rooted(folder), real, shared, absolute(file)); }});
  const auto edit = [folder](const std::string& line) {
    if (Sets(line, "bin_dir")) return std::string(kOldLine) + line;
    if (!Sets(line, "data_dir")) return line;
    return fmt::format("{}bin_dir: '{}'{}{}\n{}", line.substr(0, IndentOf(line)), folder.native(),
                       kNewLine, line.ends_with("\r\n") ? "\r" : "", line);
  };
  plan.changes.push_back(EditAt(file, "bin_dir names that folder", edit));
  // Otherwise systemd stops Patroni when the OOM killer takes one of the daemon's processes.
  plan.changes.push_back(WriteAt(DropInOf(host, kPatroniUnit), "[Service]\nOOMPolicy=continue\n"));
  plan.hints.emplace_back(
      "Restart Patroni, on one node at a time. Until then, a server that it starts runs without "
      "clogfs.");
}

bool Unwrap(const Host& host, const Path& file, Plan& plan) {
  if (Setting(file, "bin_dir") != WrappersOf(host)) return false;
  const bool has_lost_comments = !Mentions(file, kNewLine);
  const Path real = read_symlink(host.Rooted(WrappersOf(host)) / "pg_ctl").parent_path();
  const auto edit = [=](const std::string& line) -> std::string {
    if (has_lost_comments && Sets(line, "bin_dir"))
      return fmt::format("{}bin_dir: {:?}\n", line.substr(0, IndentOf(line)), real.native());
    if (!has_lost_comments && line.starts_with(kOldLine)) return line.substr(kOldLine.size());
    return line.find(kNewLine) == std::string::npos ? line : "";
  };
  plan.changes.push_back(EditAt(file, "bin_dir is as it was", edit));
  return true;
}

void RemoveWrappers(const Host& host, Plan& plan) {
  const Path folder = host.Rooted(WrappersOf(host));
  if (!exists(folder)) return;
  const auto has_wrappers = [&](const Path& other) {
    return other != folder && is_symlink(other / "patroni.yml");
  };
  const Path drop_in = DropInOf(host, kPatroniUnit);
  if (exists(drop_in) && std::ranges::none_of(Within(folder.parent_path()), has_wrappers))
    plan.changes.push_back(RemoveAt(drop_in));
  if (FilesOfRunningPatronis(host).empty()) return plan.changes.push_back(RemoveAt(folder));

  // Patroni reads bin_dir only when it starts.
  const auto unwrap = [folder] {
    const Path real = read_symlink(folder / "pg_ctl").parent_path();
    for (const char* name : kWrappedPrograms) ReplaceLink(folder / name, real / name);
    remove(folder / "clogfs-options");
    remove(folder / "patroni.yml");
  };
  if (is_symlink(folder / "patroni.yml")) {
    plan.changes.push_back(
        {"leave", "left", "only PostgreSQL's own programs in " + ShellWord(folder), unwrap});
  }
  plan.hints.push_back(fmt::format("Patroni uses {} until it is restarted. After that, delete it.",
                                   ShellWord(folder)));
}

}  // namespace clogfs::setup
