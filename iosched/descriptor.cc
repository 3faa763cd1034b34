#include "iosched/descriptor.h"

#include <unistd.h>

#include <system_error>

namespace clogfs {

void ThrowErrno(int error, std::string_view action, std::string_view subject) {
  std::string message = "could not " + std::string(action);
  if (!subject.empty()) message += " \"" + std::string(subject) + "\"";
  throw std::system_error(error, std::generic_category(), message);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this != &other) {
    Close();
    fd_ = other.Release();
  }
  return *this;
}

void Descriptor::Close() {
  if (fd_ >= 0) close(Release());
}

std::string Descriptor::ProcPath() const { return "/proc/self/fd/" + std::to_string(fd_); }

}  // namespace clogfs
