// Something that keeps a rescue from seeing all, or from finishing, for as long as this lives.

#pragma once

#include "clogengine/audit/evidence/named_sources.h"
#include "lab/rescues/past.h"

namespace clogfs::lab::rescues {

class Obstacle {
 public:
  enum class Kind {
    kNone,
    kAbsentTable,
    kUnreadableTable,
    kOrphanFile,
    kFailingSource,
    kInterruption
  };

  // `aside` is a free name for a file that is taken away.
  Obstacle(const Past& past, Path aside, Dice& dice);
  Obstacle(const Obstacle&) = delete;
  Obstacle& operator=(const Obstacle&) = delete;
  ~Obstacle() { Remove(); }

  Kind kind() const { return kind_; }
  std::string_view Name() const;
  bool HidesRows() const { return kind_ == Kind::kAbsentTable || kind_ == Kind::kUnreadableTable; }
  SourceOptions Spoilt(SourceOptions sources) const;
  // For an interruption, it fails every sync from some point on.
  std::unique_ptr<Disk> MakeDisk() const;
  void Remove();

 private:
  Kind kind_;
  const Path aside_;
  const uint64_t luck_;
  Path file_;
};

}  // namespace clogfs::lab::rescues
