#include "cli/setup/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <regex>

#include "clogengine/base/numbers.h"
#include "clogengine/pg/postmaster_file.h"

namespace clogfs::setup {
namespace {

// The first that has a unit counts.
constexpr std::array kUnitFolders = {kLocalUnits, "/usr/local/lib/systemd/system",
                                     "/usr/lib/systemd/system", "/lib/systemd/system"};

// A unit's settings, as they would be without clogfs's drop-in.
class UnitText {
 public:
  UnitText(const Host& host, const std::string& name) {
    std::vector<std::string> names = {name};
    if (const size_t at = name.find('@'); at != std::string::npos)
      names.push_back(name.substr(0, at) + "@.service");
    Path unit;
    std::map<Path, Path> drop_ins;
    std::error_code unreadable;
    for (const std::string& known_as : names) {
      for (const char* folder : kUnitFolders) {
        if (unit.empty() && exists(host.Rooted(folder) / known_as, unreadable))
          unit = host.Rooted(folder) / known_as;
        for (const Path& file : Within(host.Rooted(folder) / (known_as + ".d"))) {
          if (file.extension() == ".conf" && file.filename() != kDropInName)
            drop_ins.emplace(file.filename(), file);
        }
      }
    }
    Read(host, unit);
    for (const auto& drop_in : drop_ins) Read(host, drop_in.second);
  }

  const std::string& command() const { return command_; }

  // The folders that its command and its variable PGDATA name.
  std::vector<Path> Folders() const {
    std::smatch match;
    static const std::regex option(R"((?:-D|--pgdata)[= ]?(?:"(/[^"]*)|'(/[^']*)|(/[^\s"']*)))");
    if (!std::regex_search(command_, match, option)) return {pgdata_};
    return {match.str(1) + match.str(2) + match.str(3)};
  }

 private:
  void Read(const Host& host, const Path& file) {
    static const std::regex variable(R"re("PGDATA=([^"]*)|PGDATA="([^"]*)|PGDATA=(\S*))re");
    for (std::string line : LinesOf(file)) {
      line.erase(line.find_last_not_of(" \t\r") + 1);
      const std::string value = line.substr(line.find('=') + 1);
      std::smatch match;
      if (line.starts_with("ExecStart=")) command_ = value;
      if (line.starts_with("Environment=") && std::regex_search(value, match, variable))
        pgdata_ = match.str(1) + match.str(2) + match.str(3);
      if (!line.starts_with("EnvironmentFile=")) continue;
      const Path variables = host.Rooted(value.substr(value.starts_with('-') ? 1 : 0));
      if (const std::string named = Setting(variables, "PGDATA"); !named.empty()) pgdata_ = named;
    }
  }

  std::string command_;
  std::string pgdata_;
};

std::optional<ServerUnit> DebiansUnit(const Host& host) {
  std::vector<Path> folders;
  for (const Path& version : Within(host.Rooted("/etc/postgresql")))
    std::ranges::copy(Within(version), std::back_inserter(folders));
  for (const Path& folder : folders) {
    const std::string version = folder.parent_path().filename();
    if (!host.IsCluster(Setting(folder / "postgresql.conf", "data_directory"))) continue;
    const std::string name =
        fmt::format("postgresql@{}-{}.service", version, folder.filename().native());
    const std::string command = UnitText(host, name).command();
    const bool is_debians =
        command.empty() || command.ends_with("pg_ctlcluster --skip-systemctl-redirect %i start");
    // That drop-in finds the settings by %I, in which each dash has become a slash.
    const bool has_dash = folder.filename().native().find('-') != std::string::npos;
    return ServerUnit{name, is_debians && !has_dash ? "debian-run.conf" : ""};
  }
  return std::nullopt;
}

// The unit in which the server runs now, if one does.
std::string UnitOfServer(const Host& host) {
  const Lines pid = LinesOf(host.data.PathOf(kPostmasterFile));
  return pid.empty() ? "" : UnitOfProcess(host, LeadingNumber<pid_t>(pid.front()));
}

std::optional<ServerUnit> AsServerUnit(const Host& host, const std::string& name,
                                       bool holds_the_server) {
  static const std::regex server(R"((^|[/\s])(postgres|postmaster|pg_ctl)\s)");
  const UnitText text(host, name);
  const auto is_cluster = [&](const Path& folder) { return host.IsCluster(folder); };
  if (!std::regex_search(text.command() + " ", server) ||
      (!holds_the_server && std::ranges::none_of(text.Folders(), is_cluster)))
    return std::nullopt;
  const std::string version = host.data.version.Name();
  const std::regex pgdgs(
      fmt::format(R"(/usr/pgsql-{}/bin/post(gres|master) -D \$\{{PGDATA\}})", version));
  const bool is_pgdgs = name == fmt::format("postgresql-{}.service", version) &&
                        std::regex_match(text.command(), pgdgs);
  return ServerUnit{name, is_pgdgs ? "pgdg-run.conf" : ""};
}

}  // namespace

std::string EscapedPath(const std::string& path) {
  std::string escaped;
  for (const unsigned char letter : path.substr(1)) {
    const bool is_plain = (letter < 0x80 && std::isalnum(letter) != 0) || letter == ':' ||
                          letter == '_' || (letter == '.' && !escaped.empty());
    if (is_plain || letter == '/') {
      escaped += is_plain ? static_cast<char>(letter) : '-';
    } else {
      escaped += fmt::format("\\x{:02x}", letter);
    }
  }
  return escaped;
}

std::optional<ServerUnit> FindServerUnit(const Host& host) {
  if (auto unit = DebiansUnit(host)) return unit;
  for (const char* folder : kUnitFolders) {
    for (const Path& file : Within(host.Rooted(folder))) {
      std::error_code unreadable;
      if (file.extension() != ".service" || is_symlink(file, unreadable) ||
          !Mentions(file, "ExecStart=") || (!Mentions(file, "post") && !Mentions(file, "pg_ctl")))
        continue;
      if (auto unit = AsServerUnit(host, file.filename(), false)) return unit;
    }
  }
  const std::string running = UnitOfServer(host);
  return running.ends_with(".service") ? AsServerUnit(host, running, true) : std::nullopt;
}

std::string UnitOfProcess(const Host& host, pid_t process) {
  const Lines groups = LinesOf(host.Rooted("/proc") / std::to_string(process) / "cgroup");
  return groups.empty() ? "" : Path(groups.back()).filename();
}

Path DropInOf(const Host& host, const std::string& unit) {
  return host.Rooted(kLocalUnits) / (unit + ".d") / kDropInName;
}

std::string WatchServiceOf(const Host& host) {
  return fmt::format("clogfs-watch@{}.service", EscapedPath(host.data.path));
}

bool NamesItsService(const Host& host, const std::string& text) {
  static const std::regex service(R"(clogfs(?:-watch)?@(\S*?)\.service)");
  std::smatch match;
  if (!std::regex_search(text, match, service)) return false;
  std::string instance = match[1];
  std::ranges::replace(instance, '-', '/');
  return host.IsCluster("/" + Unescaped(instance, 16));
}

}  // namespace clogfs::setup
