#include "fusefs/daemon/background.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

#include "iosched/descriptor.h"

namespace clogfs {

void FillClosedStandardStreams() {
  Descriptor null;
  do {
    null.Release();
    null = Descriptor(Checked(open("/dev/null", O_RDWR), "open", "/dev/null"));
  } while (null.get() <= STDERR_FILENO);
}

void SilenceStandardStreams() {
  const Descriptor null(Checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null"));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
}

void AskToBeSparedByTheOomKiller() { std::ofstream("/proc/self/oom_score_adj") << "-1000"; }

}  // namespace clogfs
