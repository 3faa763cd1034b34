// Decides whether a refused start prevented a loss, by asking PostgreSQL. It reads copies of the
// native twin, since reading the twin itself would set its hint bits.

#pragma once

#include <map>
#include <optional>

#include "clogengine/pg/segment.h"
#include "lab/mishaps/origins.h"

namespace clogfs::lab::mishaps {

// By their paths from the data directory.
using PagesByName = std::map<std::string, PageSet>;

class RefusalOracle {
 public:
  // Keeps the native twin as it is, just before its start.
  explicit RefusalOracle(const Cluster& native);
  ~RefusalOracle();

  // Empty if the refusal was needless. `changed` are the pages that the sequence has touched.
  std::optional<std::string> WhyRefuse(const Truth& truth, const PagesByName& changed) const;

 private:
  struct Answers {
    Rows ledger;
    int64_t relics = 0;
    int64_t burnt = 0;

    bool operator==(const Answers&) const = default;
  };

  // With these pages full of `fill`. Empty if the server fails.
  std::optional<Answers> Ask(const PagesByName& pages = {}, char fill = 0) const;

  const Path home_;
  const Cluster kept_;
};

}  // namespace clogfs::lab::mishaps
