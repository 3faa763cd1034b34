#include "lab/bench/race.h"

#include <sys/resource.h>

#include <sstream>

#include "clogengine/base/problem.h"
#include "lab/stand_in.h"

namespace clogfs::lab {
namespace {

// It runs in a child of its own, whose only child it is, so that the usage is its alone.
void TimeOnce(Results& results, const Path& folder, const std::string& what, const Runner& runner) {
  const Path note = folder / "usage";
  remove(note);
  const int failure =
      Process([&] {
        Outcome outcome;
        const double took = MicrosecondsFor([&] { outcome = Run(runner.launch); });
        if (outcome.exit_code != runner.exit_code) throw Problem(outcome.out + outcome.err);
        rusage usage{};
        getrusage(RUSAGE_CHILDREN, &usage);
        const auto ms = [](timeval time) { return time.tv_sec * 1000 + time.tv_usec / 1000; };
        AppendToFile(note,
                     fmt::format("{} {} {}", took / 1000, ms(usage.ru_utime) + ms(usage.ru_stime),
                                 usage.ru_maxrss / 1024));
      }).Wait();
  if (failure != 0) throw Problem(runner.name + " failed in " + what);
  std::istringstream figures(ReadFile(note));
  for (const char* unit : {", ms", ", CPU ms", ", MiB"}) {
    double figure = 0;
    figures >> figure;
    results.Add(what + unit, runner.name, figure);
  }
}

}  // namespace

Runner ClogfsOn(const Cluster& cluster, std::vector<std::string> words, const std::string& name,
                int exit_code) {
  words.insert(words.begin(), ClogfsBinary());
  words.insert(words.end(), {"-D", cluster.data()});
  return {name, {words}, exit_code};
}

double Race(Results& results, const BenchSetup& setup, const std::string& what, const Runner& one,
            const Runner& other, const std::function<void()>& prepare) {
  for (uint64_t turn = 0; turn < 2 * setup.rounds; ++turn) {
    prepare();
    // Each goes first in every other round.
    TimeOnce(results, setup.folder, what, (turn + turn / 2) % 2 == 0 ? one : other);
  }
  return results.Ratio(what + ", ms", other.name, one.name);
}

}  // namespace clogfs::lab
