// Promises 1 to 3: what PostgreSQL finds after a crash if clogfs never comes back.

#pragma once

#include "tests/sim/model.h"

namespace clogfs::sim {

FileContents NativeContents(const DiskImage& image);

// Throws a Violation.
void CheckNativeFiles(const DiskImage& image, const Model& model);

}  // namespace clogfs::sim
