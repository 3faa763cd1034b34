#include "lab/mishaps/refusal.h"

#include "clogengine/pg/data_directory.h"
#include "lab/mishaps/load.h"

namespace clogfs::lab::mishaps {
namespace {

void Fill(const Path& file, PageSet pages, char fill) {
  std::string content = exists(file) ? ReadFile(file) : "";
  for (const PageNumber page : Numbers(pages)) {
    content.resize(std::max<size_t>(content.size(), (page + 1) * kPageBytes));
    content.replace(page * kPageBytes, kPageBytes, kPageBytes, fill);
  }
  remove(file);
  AppendToFile(file, content);
  GiveToClusterUser(file);
}

}  // namespace

RefusalOracle::RefusalOracle(const Cluster& native)
    : home_(native.data().parent_path() / "refusal"), kept_(native.postgres(), home_) {
  kept_.InitializeAsCopyOf(native);
  remove(kept_.data() / "postmaster.pid");
  ForceAutovacuum(kept_, false);
}

RefusalOracle::~RefusalOracle() {
  std::error_code ignored;
  remove_all(home_, ignored);
}

std::optional<RefusalOracle::Answers> RefusalOracle::Ask(const PagesByName& pages,
                                                         char fill) const {
  remove_all(home_ / "trial");
  Cluster trial(kept_.postgres(), home_ / "trial");
  trial.InitializeAsCopyOf(kept_);
  for (const auto& [name, some] : pages) Fill(trial.data() / name, some, fill);
  trial.Launch();
  if (!trial.AwaitConnections()) return std::nullopt;
  try {
    Connection session = trial.Connect();
    session.set_patience(kNativePatience);
    return Answers{LedgerOf(session), session.Number("select count(*) from relics"),
                   session.Number("select count(*) from burnt")};
  } catch (const SqlError&) {
    return std::nullopt;
  }
}

std::optional<std::string> RefusalOracle::WhyRefuse(const Truth& truth,
                                                    const PagesByName& changed) const {
  const PostgresVersion version = kept_.postgres().version;
  const std::optional<Answers> native = Ask();
  if (!native) return "the native twin's rows could not be read";
  if (!truth.Allows(native->ledger) || native->relics != Origins::Relics(version))
    return "the native twin had a row wrong";
  // All committed, and all aborted. A row that is right by luck differs in one of them.
  for (const char fill : {'\x55', '\xAA'}) {
    if (Ask(changed, fill) != native) return "a row hung on the changed pages";
  }
  if (!ParseControlFile(ReadFile(kept_.data() / kControlFilePath), version).value().IsShutDown())
    return "replay might have brought back such a row";
  return std::nullopt;
}

}  // namespace clogfs::lab::mishaps
