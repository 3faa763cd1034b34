// A FUSE filesystem that is one file of fixed size, with nothing cached by the kernel. The lab puts
// a loop device on it.

#pragma once

#include <string>

#include "iosched/bytes.h"

namespace clogfs {

// Each call throws std::system_error to fail its request. Requests lie within the file.
class FileContent {
 public:
  virtual ~FileContent() = default;
  virtual uint64_t Size() const = 0;
  virtual Bytes Read(uint64_t offset, size_t size) = 0;
  virtual void Write(uint64_t offset, ByteView data) = 0;
  virtual void Flush() = 0;
};

// Mounts over the regular file `path`, and serves from other threads until the process exits.
void ServeFile(const std::string& path, FileContent& content);

}  // namespace clogfs
