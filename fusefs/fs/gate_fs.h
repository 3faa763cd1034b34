// Adapts FUSE requests to the Gate. The mount's root is the file itself.
//
// Unlike the directories it answers OPEN, with direct I/O, so that the gate sees every read.

#pragma once

#include <fuse_lowlevel.h>

#include "clogengine/live/serving/gate.h"
#include "fusefs/report/activity.h"

namespace clogfs {

// The request waits for these.
class GateListener {
 public:
  virtual ~GateListener() = default;
  virtual void BeforeRead(pid_t reader) = 0;
  // Only if both images verify.
  virtual void AfterWrite(Gate& gate, pid_t writer, ClusterState before, ClusterState after) = 0;
};

class GateFs {
 public:
  GateFs(Gate& gate, GateListener& listener, std::shared_ptr<Directory> global, Activity& activity)
      : gate_(gate), listener_(listener), global_(std::move(global)), activity_(activity) {}

  static fuse_lowlevel_ops Operations();

 private:
  void GetAttributes(fuse_req_t request, fuse_ino_t node, fuse_file_info* info);
  void SetAttributes(fuse_req_t request, fuse_ino_t node, FileStatus* wanted, int which,
                     fuse_file_info* info);
  void Read(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset, fuse_file_info* info);
  void Write(fuse_req_t request, fuse_ino_t node, const char* data, size_t size, off_t offset,
             fuse_file_info* info);
  void Fsync(fuse_req_t request, fuse_ino_t node, int data_only, fuse_file_info* info);
  void StatFilesystem(fuse_req_t request, fuse_ino_t node);

  Gate& gate_;
  GateListener& listener_;
  const std::shared_ptr<Directory> global_;
  Activity& activity_;
};

}  // namespace clogfs
