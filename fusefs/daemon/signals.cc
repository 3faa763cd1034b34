#include "fusefs/daemon/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace clogfs {

DaemonSignals::DaemonSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, kMakeWaySignal}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  fd_ = Descriptor(Checked(signalfd(-1, &signals, SFD_CLOEXEC), "watch for signals"));
}

int DaemonSignals::Take() const {
  signalfd_siginfo signal{};
  Checked(read(fd(), &signal, sizeof signal), "read a signal");
  return static_cast<int>(signal.ssi_signo);
}

}  // namespace clogfs
