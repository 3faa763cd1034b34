#include "fusefs/daemon/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace clogfs {

StopSignals::StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  fd_ = Descriptor(Checked(signalfd(-1, &signals, SFD_CLOEXEC), "watch for signals"));
}

void StopSignals::Consume() const {
  signalfd_siginfo signal{};
  Checked(read(fd(), &signal, sizeof signal), "read a signal");
}

}  // namespace clogfs
