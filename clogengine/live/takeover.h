// How a worker begins that does not come with a mount: after another worker, or under a server that
// is being attached to. Requests wait meanwhile, so under a server it waits for no sync, and it
// refuses nothing.

#pragma once

#include "clogengine/live/protection.h"

namespace clogfs {

class Takeover {
 public:
  Takeover(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Lineage& lineage,
           NativeDirectories& natives, DamageLedger& damage, Healer& healer, Protection& protection)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        natives_(natives),
        damage_(damage),
        healer_(healer),
        protection_(protection) {}

  // Throws if the disk fails. If only the state cannot be kept, it returns with protection off.
  void Run();

 private:
  Suspicions Replay(const std::shared_ptr<SecondCopy>& copy);
  void ContinueWith(std::shared_ptr<SecondCopy> copy);
  void TakeOverDebts(const Suspicions& suspicions);
  bool HasItsFiles(const SecondCopy& copy) const;
  bool WriteControlAgain(const SecondCopy* copy);

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  NativeDirectories& natives_;
  DamageLedger& damage_;
  Healer& healer_;
  Protection& protection_;
};

}  // namespace clogfs
