#include "lab/drills/follower.h"

#include <fmt/format.h>

#include <regex>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs::lab::drills {
namespace {

Outcome Paste(const std::string& line) {
  return Run({{"sh", "-c", "PATH=$0:$PATH; exec 2>&1; " + line, ClogfsBinary().parent_path()}});
}

std::string Found(const std::string& text, const char* pattern) {
  std::smatch match;
  return std::regex_search(text, match, std::regex(pattern)) ? match.str(1) : "";
}

std::string CheckLine(const Scene& scene, bool with_sources = true) {
  return "clogfs check --deep -D " + ShellWord(scene.victim().data()) +
         (with_sources ? scene.sources : "");
}

void RunSql(Cluster& cluster, const std::string& line, bool may_fail) {
  cluster.Start();
  Launch launch = cluster.Tool("psql", {});
  launch.command = {"sh", "-c", "PATH=$0:$PATH; " + line, cluster.postgres().bindir};
  const Outcome outcome = Run(launch);
  if (outcome.exit_code != 0 && !may_fail) throw Problem("the SQL file fails", outcome.err);
  cluster.Stop();
}

}  // namespace

Outcome CheckDeeply(const Scene& scene, bool with_sources) {
  return Paste(CheckLine(scene, with_sources));
}

void FollowHints(const Scene& scene, bool accepts_loss, Transcript& transcript) {
  const auto paste = [&](const std::string& line) {
    const Outcome outcome = Paste(line);
    transcript.text += fmt::format("$ {}\n{}[{}]\n", line, outcome.out, outcome.exit_code);
    transcript.exit_code = outcome.exit_code;
    return outcome.out;
  };
  std::string line = Found(paste(CheckLine(scene)), "\"(clogfs repair [^\"]*)\"");
  for (; !line.empty() && transcript.commands <= kMostCommands; ++transcript.commands) {
    if (line.starts_with("psql")) {
      transcript.text += "$ " + line + "\n";
      RunSql(*scene.primary, std::exchange(line, ""), transcript.Has("PostgreSQL finds"));
      continue;
    }
    const std::string said = paste(line);
    line = Found(said, "\n    (\\S.*)\n");
    if (!line.empty() || !accepts_loss) continue;
    line = Found(said, "\"(clogfs repair [^\"]* --accept-loss --apply)\"");
    transcript.has_accepted_loss |= !line.empty();
  }
}

}  // namespace clogfs::lab::drills
