#pragma once

#include "clogengine/host/native_watch.h"
#include "clogengine/host/store.h"
#include "clogengine/host/surroundings.h"
#include "clogengine/live/handover.h"
#include "clogengine/live/healing/start_gate.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/rules/witness.h"

namespace clogfs {

// All that the engine is given from outside.
struct EngineWorld {
  PostgresVersion version;
  NativeFiles files;
  Disk& disk;
  StoreOpener open_store;
  Clock& clock;
  Servers& servers;
  KernelCache& kernel_cache;
  NativeWatch& watch;
  Handover& handover;
  WalSource read_wal;
  Inspector inspect;
};

}  // namespace clogfs
