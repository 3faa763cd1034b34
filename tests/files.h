// Making, damaging and comparing files with plain system calls.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "iosched/bytes.h"
#include "rig/sandbox.h"

namespace clogfs::test {

using rig::Path;
using rig::ReadFile;
using rig::ScratchFolder;

// The same for the same seed.
Bytes Noise(size_t size, unsigned seed);

Descriptor OpenFile(const Path& path, int flags);
// These two create the file if need be.
void WriteFile(const Path& path, ByteView content);
void WriteAt(const Path& path, uint64_t offset, ByteView data);
void FlipBit(const Path& path, uint64_t offset);

// Sorted. A missing folder is empty.
std::vector<std::string> NamesIn(const Path& folder);

// For each path beneath a folder: its type, its mode, and a digest of its content or its target.
using Listing = std::map<std::string, std::string>;
Listing ListTree(const Path& folder);
// A line for each path that differs. Empty if none does.
std::string Differences(const Listing& expected, const Listing& actual);

}  // namespace clogfs::test
