#pragma once

#include <map>

#include "clogengine/pg/segment.h"

namespace clogfs {

// What is known to be the matter with a segment before any evidence is heard.
struct Trouble {
  PageSet lost;            // What the file has of these is worthless.
  PageSet suspected;       // These may be old.
  PageSet vouched;         // clogfs's own copy has these as they are.
  bool truncated = false;  // The server removed it, and it is wanted back.
  PageSet uncertain;       // Those of the vouched ones whose copy may be out of date.
};

using Troubles = std::map<SegmentId, Trouble>;

}  // namespace clogfs
