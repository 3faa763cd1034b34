// The gate: global/pg_control, through which clogfs sees each checkpoint before it is recorded.
//
// Invariants:
// - An image that names a new checkpoint or state reaches the native file only after a barrier.
// - An image is logged before it is written. Until it is synced, the one before it counts too.
// - Only the gated server's writes carry lineage on. Anyone else's void the state.

#pragma once

#include <functional>
#include <mutex>

#include "clogengine/live/maintenance.h"

namespace clogfs {

class Gate {
 public:
  Gate(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Lineage& lineage,
       NativeDirectories& natives, Barriers& barriers, Maintenance& maintenance, Counters& counters)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        control_(lineage.control()),
        natives_(natives),
        barriers_(barriers),
        maintenance_(maintenance),
        counters_(counters) {}

  FileStatus Stat();
  Bytes Read(pid_t caller, uint64_t offset, size_t size);
  void Write(pid_t caller, uint64_t offset, ByteView data);
  void Truncate(uint64_t size);
  void SetAttributes(const Attributes& attributes);
  void Fsync();
  // Empty unless the native file verifies.
  std::optional<ClusterState> State();

  // Call this now and then. If a checkpoint has reached the native file some other way, deferring
  // stops until the server is seen to use the gate again, and all is made durable.
  void NoticeBypass();

 private:
  bool VoidIfLineageIsLost();
  void DropCaches();
  void Admit(pid_t server, bool starting);

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  NativeControl& control_;
  NativeDirectories& natives_;
  Barriers& barriers_;
  Maintenance& maintenance_;
  Counters& counters_;

  // Under the lock of the writers.
  std::optional<Bytes> unsynced_image_;
  std::optional<WalLocation> last_checkpoint_;  // Empty if it is not known.
  bool must_rewrite_ = false;
};

}  // namespace clogfs
