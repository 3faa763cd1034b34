// What a trace is made of. docs/internals/crash-tester.md has the format.

#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <vector>

#include "iosched/bytes.h"

namespace clogfs::crash {

// An operation's place in the trace. As a point in time, it is just before that operation.
using Position = uint64_t;
inline constexpr Position kNever = UINT64_MAX;

// A file, folder or link, whatever its names. No number is given out twice.
using NodeId = uint32_t;
inline constexpr NodeId kNoNode = 0;
inline constexpr NodeId kRootNode = 1;
inline constexpr NodeId kFolderNode = 2;  // $CRASH_DIR
inline constexpr NodeId kMarksNode = 3;   // $CRASH_MARKS, which no crash loses.

// A place in the manifest's list of programs.
using ActorId = uint16_t;

struct Operation {
  enum Kind : uint16_t {
    // Of a file's content.
    kWrite,
    kZero,    // A write of zeros, which the trace need not hold.
    kResize,  // To `offset`.
    // Of names. The payload is Entries.
    kCreate,
    kLink,
    kRename,
    kRemove,

    kDescribe,  // The payload is a Description. A node's first comes before its name.
    kSync,
    kSyncAll,
    kStatement,  // The payload is the SQL that begins, at the line `offset`. With none, it ends.
  };

  bool ChangesContent() const { return kind <= kResize; }
  bool ChangesNames() const { return kind >= kCreate && kind <= kRemove; }
  uint64_t End() const { return offset + size; }

  Kind kind = kWrite;
  ActorId actor = 0;
  NodeId node = kNoNode;
  uint64_t offset = 0;
  uint64_t size = 0;     // Of the write, or of the payload.
  uint64_t payload = 0;  // Where that lies in the trace's data.
};
static_assert(sizeof(Operation) == 32);

// A name, and what it now stands for. A rename has two, and the new name is the last.
struct Entry {
  NodeId folder = kNoNode;
  std::string name;
  NodeId node = kNoNode;
};
using Entries = std::vector<Entry>;

struct Description {
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;
  std::string target;  // Of a symlink.
};

// Such as: line 3 (COMMIT). `line` is 0 if it is not known.
std::string StatementInWords(uint64_t line, const std::string& text);

Bytes Encode(const Entries& entries);
Bytes Encode(const Description& description);
// These throw Malformed.
Entries DecodeEntries(ByteView payload);
Description DecodeDescription(ByteView payload);

}  // namespace clogfs::crash
