// Holds a starting server before it has touched its data directory, with nothing mounted there.
//
// A postmaster opens PG_VERSION before it makes postmaster.pid or reads pg_control, and fanotify
// lets that open wait for an answer. If this process ends, the kernel lets everything go on.
//
// Whoever has a trap must never open a file that lies directly in the data directory: it would wait
// for its own answer.
#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>
#include <string>
#include <tuple>

#include "iosched/descriptor.h"

namespace clogfs {

class StartTrap {
 public:
  // Throws a Problem if the kernel cannot hold an open. Nothing is held before Follow.
  explicit StartTrap(std::string data_path);

  // Sets the trap on whatever folder the path leads to now. True if that is another than before.
  bool Follow();

  // Readable when Collect has work to do, and when Follow may have.
  int opens_fd() const { return group_.get(); }
  int names_fd() const { return names_.get(); }
  // Lets every waiting open go on, but for those of starting servers.
  void Collect();

  // The server that has waited longest.
  std::optional<pid_t> Held() const;
  void Release(bool may_start);

 private:
  struct Open {
    pid_t process = 0;
    Descriptor file;
  };

  bool IsAStart(const Open& open) const;
  void Answer(const Open& open, bool allows) const;

  const std::string data_path_;
  const Descriptor group_;
  const Descriptor names_;  // inotify, on the folder above. None if there was none to be had.
  // Its device, inode and birth. A folder that is made anew often gets the old one's number.
  std::tuple<dev_t, ino_t, int64_t, uint32_t> folder_;
  std::deque<Open> held_;
};

}  // namespace clogfs
