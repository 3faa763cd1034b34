// The folder of --keep. An earlier trace there stays until the new one is whole.

#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "crash/record/recording.h"
#include "crash/search/state_list.h"
#include "iosched/linux_disk.h"

namespace clogfs::crash {

class KeptFolder {
 public:
  // It may hold an earlier trace, and nothing else.
  explicit KeptFolder(const rig::Path& path)
      : path_(absolute(path)), is_new_(create_directories(path_)) {
    for (const DirectoryEntry& entry : folder_->List(".")) {
      const bool is_of_a_trace =
          std::ranges::count(kFiles, entry.name) > 0 && folder_->Stat(kManifestFile);
      if (is_of_a_trace || entry.name == kRecording) continue;
      throw Problem(fmt::format("{:?} is not empty", path.native()), "",
                    "Give --keep a new folder, or one with an earlier trace.");
    }
    remove_all(path_ / kRecording);
    create_directory(path_ / kRecording);
    recording_ = folder_->OpenDirectory(kRecording);
  }
  KeptFolder(const KeptFolder&) = delete;
  KeptFolder& operator=(const KeptFolder&) = delete;
  ~KeptFolder() {
    std::error_code ignored;
    remove_all(path_ / kRecording, ignored);
    if (is_new_) rmdir(path_.c_str());  // Which fails if a trace was kept.
  }

  Directory& recording() const { return *recording_; }

  void Keep() const {
    for (const char* name : kFiles) {
      remove(path_ / name);
      if (recording_->Stat(name)) rename(path_ / kRecording / name, path_ / name);
    }
  }

 private:
  static constexpr const char* kRecording = "clogfs-crash.new";
  static constexpr std::array kFiles = {kManifestFile, kOperationsFile, kDataFile, kLedgerFile,
                                        kStatesFile};

  const rig::Path path_;
  const bool is_new_;
  const std::unique_ptr<Directory> folder_ = OpenLinuxDirectory(path_);
  std::unique_ptr<Directory> recording_;
};

}  // namespace clogfs::crash
