#include "lab/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>

#include "clogengine/base/problem.h"

namespace clogfs::lab {
namespace {

void RequireDevice(const char* path, const std::string& what, const std::string& module) {
  if (Descriptor(open(path, O_RDWR | O_CLOEXEC))) return;
  const std::string reason = strerror(errno);
  throw Problem("the lab needs " + what, std::string("Cannot open ") + path + ": " + reason + ".",
                "Run \"modprobe " + module + "\". In a container, pass the device in.");
}

int ExitCodeOf(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = canonical(std::filesystem::temp_directory_path()) / kScratchPrefix;
    name += "XXXXXX";
    if (mkdtemp(name.data()) == nullptr) ThrowErrno(errno, "create", name);
    path_ = name;
    permissions(path_, std::filesystem::perms(0755));
  }
  ~ScratchFolder() {
    std::error_code error;
    remove_all(path_, error);
    if (error) std::cerr << "could not remove " << path_ << ": " << error.message() << "\n";
  }

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// PGHOSTADDR or PGSERVICE would lead libpq to one of the user's real servers.
void ForgetPostgresVariables() {
  std::vector<std::string> names;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("PG")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

// The namespace's first process. It reaps orphans, and its exit takes all the others with it.
[[noreturn]] void RunInit(const std::function<int()>& body, const sigset_t& body_signals) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setsid();  // Ctrl-C is for the process outside to handle.
  if (unshare(CLONE_NEWNS | CLONE_NEWIPC) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    perror("could not set up the lab's namespaces");
    _exit(1);
  }
  // An experiment's warnings are not for the machine's syslog. This fails if there is none.
  mount("/dev/null", "/dev/log", nullptr, MS_BIND, nullptr);
  const pid_t experiment = fork();
  if (experiment == 0) {
    sigprocmask(SIG_SETMASK, &body_signals, nullptr);
    umask(022);
    ForgetPostgresVariables();
    std::exit(body());
  }
  int status = 0;
  for (pid_t reaped = 0; reaped != experiment; reaped = wait(&status)) {
    if (reaped < 0) _exit(1);
  }
  _exit(experiment < 0 ? 1 : ExitCodeOf(status));
}

}  // namespace

void RequireRootAndFuse() {
  if (geteuid() != 0) {
    throw Problem("the lab needs root", "It makes mounts and namespaces of its own.",
                  "Run it with sudo.");
  }
  RequireDevice("/dev/fuse", "FUSE", "fuse");
}

void RequireLoopDevices() { RequireDevice("/dev/loop-control", "loop devices", "loop"); }

void KeepInMemory(const Path& folder) {
  Checked(mount("clogfs-lab", folder.c_str(), "tmpfs", 0, "mode=0755"), "mount a tmpfs on",
          folder.native());
}

int RunInSandbox(const std::function<int(const Path& scratch)>& body) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&awaited, signal);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const ScratchFolder scratch;

  const Descriptor own_namespace(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
  if (unshare(CLONE_NEWPID) != 0) {
    throw Problem("the lab needs namespaces of its own", std::string(strerror(errno)) + ".",
                  "In a container, grant CAP_SYS_ADMIN.");
  }
  std::cout.flush();
  fflush(nullptr);
  const pid_t init = Checked(fork(), "start the sandbox");
  if (init == 0) RunInit([&] { return body(scratch.path()); }, before);
  setns(own_namespace.get(), CLONE_NEWPID);

  int status = 0;
  int interruption = 0;
  while (waitpid(init, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    interruption = signal;
    kill(init, SIGKILL);
  }
  return interruption != 0 ? 128 + interruption : ExitCodeOf(status);
}

}  // namespace clogfs::lab
