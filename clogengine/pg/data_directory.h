// Recognising a data directory, and opening the files that the engine works on.

#pragma once

#include <map>
#include <memory>
#include <string>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/segment.h"
#include "iosched/disk.h"

namespace clogfs {

inline constexpr const char* kControlFilePath = "global/pg_control";

struct DataDirectory {
  std::string path;  // Absolute, and free of symlinks.
  PostgresVersion version;
  uid_t owner = 0;
  gid_t group = 0;
  // How the user has called us, as words for a shell. A hint's command repeats them.
  struct Call {
    std::string sudo;
    std::string as_owner;  // Makes the caller the owner, for another program.
    std::string sources;
    std::string repair_options;
  } call;

  std::string PathOf(const std::string& relative) const { return path + "/" + relative; }
};

// Takes a path as the user gave it. Touches nothing that clogfs mounts over, so it works on dead
// mounts too. Throws a Problem of kind kNoDataDirectory.
DataDirectory FindDataDirectory(const std::string& given_path);

// Throws a Problem of kind kNoDataDirectory unless clogfs can rely on this image.
ControlFile RequireUsableControlFile(const DataDirectory& data, ByteView image);

// Commands that can be pasted into a shell, whatever the path.
std::string ShellWord(const std::string& text);
std::string Invocation(const DataDirectory& data, const std::string& command);
std::string RepairInvocation(const DataDirectory& data);
// For --accept and --undo, which take no sources.
std::string BareRepairInvocation(const DataDirectory& data);
std::string ChownCommand(const DataDirectory& data, const std::string& file);

// The real files. They are opened before mounting, and stay within reach beneath the mounts.
struct NativeFiles {
  std::shared_ptr<Directory> data;
  std::shared_ptr<Directory> global;
  std::shared_ptr<File> control;
  std::map<Slru, std::shared_ptr<Directory>> slrus;
};

}  // namespace clogfs
