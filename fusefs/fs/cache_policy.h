// What the kernel may remember of a file from one open to the next.
//
// News of a change beneath the mounts takes a moment to reach the kernel, and the very next open
// could overtake it. So the kernel remembers only what a server needs to be fast, and only while
// such changes are not to be expected.

#pragma once

namespace clogfs {

struct CacheSituation {
  bool gated_server_runs = false;
  bool resting = false;
  bool changed_from_outside = false;  // Since the mount, or since a gated server last ran.
  // Changes beneath the mounts are not heard of in time: while attaching, or without inotify.
  bool blind = false;

  constexpr bool AllowsCaching() const {
    return !blind && (gated_server_runs || !(resting || changed_from_outside));
  }
};

enum class CacheSubject {
  kMountedDirectory,
  kSegment,
  kDamagedSegment,  // Someone is likely to put a better one in its place.
  kOtherFile,       // No server reads it, and nothing watches inside a subfolder.
};

constexpr bool MayCache(const CacheSituation& situation, CacheSubject subject) {
  return situation.AllowsCaching() &&
         (subject == CacheSubject::kMountedDirectory || subject == CacheSubject::kSegment);
}

}  // namespace clogfs
