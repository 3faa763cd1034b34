// check, for the start gate. It judges the files as a server would get them through the mounts.

#pragma once

#include "clogengine/start_gate.h"
#include "clogengine/store.h"

namespace clogfs {

Inspector MakeInspector(const DataDirectory& data, const StoreOpener& open_store);

}  // namespace clogfs
