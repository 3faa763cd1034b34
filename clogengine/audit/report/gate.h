// check, for the start gate. It judges the files as a server would get them through the mounts.

#pragma once

#include "clogengine/host/store.h"
#include "clogengine/live/healing/start_gate.h"

namespace clogfs {

Inspector MakeInspector(const DataDirectory& data, const StoreOpener& open_store);

}  // namespace clogfs
