// What the daemon cannot do without. The kernel is asked for each, since its number says little:
// distributions add calls to old ones, and containers forbid calls of new ones.

#pragma once

namespace clogfs {

// Throws a Problem that names all that is missing.
void RequireCapableKernel();

}  // namespace clogfs
