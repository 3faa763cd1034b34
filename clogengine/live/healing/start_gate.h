// Keeps a server from starting on files that are known to be damaged. It would copy their wrong
// answers into its rows, and no repair could take those back.
//
// A false refusal is an outage. So only an error that puts a row at risk counts, a failure to look
// counts for nothing, and a server that already runs is never stopped.

#pragma once

#include "clogengine/base/settings.h"
#include "clogengine/live/files/native_control.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs {

class DamageLedger;

// When the files are judged.
enum class Moment { kMount, kServerStart, kServerRuns, kIdle };

constexpr bool MayRefuse(Moment moment) {
  return moment == Moment::kMount || moment == Moment::kServerStart;
}

// What the engine knows that the files alone do not show.
struct Suspicions {
  PagesBySegment disputed;
  PagesBySegment wrong;
};

struct Inspection {
  const NativeFiles& files;
  Bytes control_image;
  SecondCopy* copy;  // Null unless lineage is certain. What it can heal is no damage.
  const Suspicions& suspicions;
  Moment moment;
  // For the search that a doubt calls for. With no limit, all evidence is read.
  std::optional<std::chrono::milliseconds> time = std::chrono::seconds(5);
};

struct Damage {
  enum class Kind { kWarning, kUntold, kHarmless, kHarmful };

  bool IsCertain() const { return kind >= Kind::kHarmless; }

  SegmentId segment;
  PageSet pages;  // None if it is not about pages, as an unfinished repair is not.
  Kind kind = Kind::kWarning;
  std::string message;
  std::string hint;
};

// Judges the pages that pg_control needs. It must not go through the mounts.
using Inspector = std::function<std::vector<Damage>(const Inspection&)>;

class StartGate {
 public:
  StartGate(Inspector inspect, const NativeFiles& files, NativeControl& control,
            DamageLedger& damage, const EngineSettings& settings)
      : inspect_(std::move(inspect)),
        files_(files),
        control_(control),
        damage_(damage),
        settings_(settings) {}

  // Tells the ledger what is damaged. A refusal is a Problem that names that and the way out.
  // Otherwise returns whether a row may need the damage all the same.
  bool Judge(SecondCopy* copy, const Suspicions& suspicions, Moment moment, bool files_are_final);

  // Whether the last search was cut short. Only one caller is told so.
  bool TakeUnfinishedSearch() { return is_unfinished_.exchange(false); }
  // Under a running server, in any thread, and for as long as it takes. Returns the damaged pages.
  PagesBySegment SearchToTheEnd(SecondCopy* copy);

 private:
  std::vector<Damage> Inspect(SecondCopy* copy, const Suspicions& suspicions, Moment moment);

  const Inspector inspect_;
  const NativeFiles& files_;
  NativeControl& control_;
  DamageLedger& damage_;
  const EngineSettings& settings_;

  std::atomic<bool> is_unfinished_ = false;
  Bytes searched_in_vain_;  // pg_control, as it was when a search last ran out of time.
};

}  // namespace clogfs
