#include "iosched/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace clogfs {

void ThrowErrno(int error, std::string_view action, std::string_view subject) {
  std::string message = "could not " + std::string(action);
  if (!subject.empty()) message += " \"" + std::string(subject) + "\"";
  throw std::system_error(error, std::generic_category(), message);
}

int ErrnoOf(const std::exception& error) {
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  return system != nullptr ? system->code().value() : EIO;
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

Descriptor Descriptor::Duplicate() const {
  return Descriptor(*this ? Checked(fcntl(fd_, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor") : -1);
}

std::string Descriptor::ProcPath() const { return "/proc/self/fd/" + std::to_string(fd_); }

}  // namespace clogfs
