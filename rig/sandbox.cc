#include "rig/sandbox.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>

#include "clogengine/base/problem.h"
#include "rig/overlay.h"

namespace clogfs::rig {
namespace {

void RequireDevice(const char* path, const std::string& what, const std::string& module) {
  if (Descriptor(open(path, O_RDWR | O_CLOEXEC))) return;
  const std::string reason = strerror(errno);
  throw Problem("this needs " + what, std::string("Cannot open ") + path + ": " + reason + ".",
                "Run \"modprobe " + module +
                    "\". In a container, pass the device in. If only root may open it, use sudo.");
}

constexpr int kNoNamespaces = 2;

int ExitCodeOf(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// PGHOSTADDR or PGSERVICE would lead psql to one of the user's real servers.
void ForgetPostgresVariables() {
  std::vector<std::string> names;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("PG")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

// The namespace's first process. It reaps orphans, and its exit takes all the others with it.
[[noreturn]] void RunInit(const std::function<int()>& body, Terminal terminal) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (terminal == Terminal::kLeft) setsid();  // Ctrl-C is for the process outside to handle.
  if (unshare(CLONE_NEWNS | CLONE_NEWIPC) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    perror("could not set up namespaces of its own");
    _exit(kNoNamespaces);
  }
  const pid_t experiment = fork();
  if (experiment == 0) _exit(body());
  int status = 0;
  for (pid_t reaped = 0; reaped != experiment; reaped = wait(&status)) {
    if (reaped < 0) _exit(kNoNamespaces);
  }
  _exit(experiment < 0 ? kNoNamespaces : ExitCodeOf(status));
}

std::unique_ptr<Process> StartInit(const std::function<int()>& body, Terminal terminal) {
  const Descriptor own_namespace(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
  if (unshare(CLONE_NEWPID) != 0) {
    throw Problem("this needs namespaces of its own", std::string(strerror(errno)) + ".",
                  "In a container, grant CAP_SYS_ADMIN.");
  }
  std::cout.flush();
  fflush(nullptr);
  auto init = std::make_unique<Process>([&] { RunInit(body, terminal); });
  setns(own_namespace.get(), CLONE_NEWPID);
  return init;
}

// We keep our own IDs, since PostgreSQL will not run as root. A program that we start has no
// privileges.
void EnterUserNamespace() {
  const auto mapping = [](unsigned id) { return fmt::format("{0} {0} 1", id); };
  const std::array<std::pair<const char*, std::string>, 3> files = {
      {{"/proc/self/setgroups", "deny"},
       {"/proc/self/uid_map", mapping(geteuid())},
       {"/proc/self/gid_map", mapping(getegid())}}};
  const auto set = [](const auto& file) {
    return !!(std::ofstream(file.first) << file.second << std::flush);
  };
  if (unshare(CLONE_NEWUSER) == 0 && std::ranges::all_of(files, set)) return;
  throw Problem("this needs root, or user namespaces",
                std::string("Cannot make one: ") + strerror(errno) + ".", "Run it with sudo.");
}

}  // namespace

ScratchFolder::ScratchFolder(const Path& parent) {
  std::string name = canonical(parent) / kScratchPrefix;
  name += "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) ThrowErrno(errno, "create", name);
  path_ = name;
  permissions(path_, std::filesystem::perms(0755));
}

ScratchFolder::~ScratchFolder() {
  std::error_code error;
  remove_all(path_, error);
  if (error) std::cerr << "could not remove " << path_ << ": " << error.message() << "\n";
}

void RequireFuse() { RequireDevice("/dev/fuse", "FUSE", "fuse"); }

void RequireRootAndFuse() {
  if (geteuid() != 0) {
    throw Problem("the lab needs root", "It makes mounts and namespaces of its own.",
                  "Run it with sudo.");
  }
  RequireFuse();
}

void RequireLoopDevices() { RequireDevice("/dev/loop-control", "loop devices", "loop"); }

void KeepInMemory(const Path& folder) { MountMemory(folder, "mode=0755"); }

int RunInSandbox(const std::function<int(const Path& scratch)>& body, Terminal terminal) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&awaited, signal);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  if (geteuid() != 0) EnterUserNamespace();
  const ScratchFolder scratch;
  const std::unique_ptr<Process> init = StartInit(
      [&]() -> int {
        if (terminal == Terminal::kLeft) sigprocmask(SIG_SETMASK, &before, nullptr);
        // An experiment's warnings are not for the machine's syslog. This fails if there is none.
        mount("/dev/null", "/dev/log", nullptr, MS_BIND, nullptr);
        umask(022);
        ForgetPostgresVariables();
        std::exit(body(scratch.path()));
      },
      terminal);

  int interruption = 0;
  while (init->Running()) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    if (signal < 0 || signal == SIGCHLD || (signal == SIGINT && terminal == Terminal::kKept))
      continue;
    interruption = signal;
    init->Signal(SIGKILL);
  }
  return interruption != 0 ? 128 + interruption : init->Wait();
}

std::unique_ptr<Process> StartIsolated(const std::function<int()>& body) {
  return StartInit(body, Terminal::kLeft);
}

bool TryToSeclude() try {
  prctl(PR_SET_DUMPABLE, 1);  // After a change of user, its files in /proc would be root's.
  EnterUserNamespace();
  return unshare(CLONE_NEWNS | CLONE_NEWNET) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
} catch (const Problem&) {
  return false;
}

void LeaveTheNetwork() {
  Checked(unshare(CLONE_NEWNET), "make a network namespace");
  const Descriptor any(Checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "create a socket"));
  ifreq loopback{};
  std::strcpy(loopback.ifr_name, "lo");
  loopback.ifr_flags = IFF_UP;
  Checked(ioctl(any.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback interface");
}

}  // namespace clogfs::rig
