#pragma once

#include <cerrno>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace clogfs {

// Throws std::system_error, worded as: could not ACTION "SUBJECT": reason.
[[noreturn]] void ThrowErrno(int error, std::string_view action, std::string_view subject = {});

// The other way. EIO for any other kind of failure.
int ErrnoOf(const std::exception& error);

// Passes a system call's result on, or throws its errno.
template <typename Result>
Result Checked(Result result, std::string_view action, std::string_view subject = {}) {
  if (result < 0) ThrowErrno(errno, action, subject);
  return result;
}

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { Close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Close();
  // None for none.
  Descriptor Duplicate() const;

  // A path that leads to this very file, whatever has become of its name.
  std::string ProcPath() const;

 private:
  int fd_ = -1;
};

}  // namespace clogfs
