#include "rig/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <list>
#include <sstream>
#include <thread>

#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"
#include "clogengine/pg/process_title.h"

namespace clogfs::rig {
namespace {

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> EnvironmentFor(const Launch& launch) {
  std::vector<std::string> variables = launch.environment;
  if (!launch.keeps_locale) variables.emplace_back("LC_ALL=C");
  // Of two with one name, the first counts.
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    variables.emplace_back(*inherited);
  }
  return variables;
}

// Other threads may hold locks, so the child makes nothing but system calls.
pid_t Spawn(const Launch& launch, int out, int err, int in) {
  const std::vector<std::string> variables = EnvironmentFor(launch);
  const std::vector<char*> argv = Pointers(launch.command);
  const std::vector<char*> envp = Pointers(variables);
  const std::string failure = "could not run " + launch.command.at(0) + "\n";
  const pid_t pid = Checked(fork(), "start", launch.command[0]);
  if (pid != 0) return pid;

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // A shell has its background jobs ignore these.
  for (const int inherited : {SIGINT, SIGQUIT}) std::signal(inherited, SIG_DFL);
  if (launch.has_own_session) setsid();
  dup2(in >= 0 ? in : open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  const bool is_user =
      !launch.user || launch.user->uid == geteuid() ||
      (syscall(SYS_setgroups, 0, nullptr) == 0 && syscall(SYS_setgid, launch.user->gid) == 0 &&
       syscall(SYS_setuid, launch.user->uid) == 0);
  if (is_user && chdir(launch.directory.c_str()) == 0) execvpe(argv[0], argv.data(), envp.data());
  _exit(write(STDERR_FILENO, failure.data(), failure.size()) < 0 ? 126 : 127);
}

Descriptor OpenForAppending(const Path& path) {
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
  return Descriptor(Checked(open(path.c_str(), flags, 0644), "open", path.native()));
}

// A server's children lose their parent if it panics, and a daemon may lose its disk before it can
// tell its PID. So they are known by working in the data directory, or by having it as an argument.
std::vector<pid_t> ProcessesOf(const Path& data) {
  std::vector<pid_t> found;
  for (const pid_t process : AllProcesses()) {
    std::error_code gone;
    const Path entry = "/proc/" + std::to_string(process);
    bool is_ours = read_symlink(entry / "cwd", gone) == data;
    for (const std::string& word : ReadCommandLine(entry)) is_ours |= word == data;
    if (is_ours) found.push_back(process);
  }
  return found;
}

}  // namespace

User ClusterUser() {
  static const User user = [] {
    if (geteuid() != 0) return User{geteuid(), getegid()};
    for (const char* name : {"postgres", "nobody"}) {
      if (const passwd* entry = getpwnam(name)) return User{entry->pw_uid, entry->pw_gid};
    }
    throw Problem("there is no user to run PostgreSQL as", "Neither postgres nor nobody exists.");
  }();
  return user;
}

Process::Process(const Launch& launch, int out, int err, int in)
    : pid_(Spawn(launch, out, err, in)) {}

Process::Process(const Launch& launch, const Path& log) {
  const Descriptor file = OpenForAppending(log);
  pid_ = Spawn(launch, file.get(), file.get(), -1);
}

Process::Process(const std::function<void()>& body) : pid_(Checked(fork(), "start a process")) {
  if (pid_ != 0) return;
  try {
    body();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    _exit(1);
  }
  _exit(0);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Reap(int options) {
  int status = 0;
  if (exit_code_ || waitpid(pid_, &status, options) != pid_) return;
  exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool Process::Running() {
  Reap(WNOHANG);
  return !exit_code_;
}

void Process::Signal(int signal) const {
  if (!exit_code_) kill(pid_, signal);
}

int Process::Wait() {
  Reap(0);
  return exit_code_.value_or(-1);
}

bool Process::WaitFor(std::chrono::milliseconds timeout) {
  // A tracer may keep it from us for a moment after its exit.
  if (Running() && ProcessWatch(pid_).WaitForExit(timeout)) Wait();
  return !Running();
}

Outcome Run(const Launch& launch) {
  // Files and not pipes, so that a daemon which inherits them cannot keep us waiting.
  const Descriptor out(Checked(memfd_create("out", MFD_CLOEXEC), "capture output"));
  const Descriptor err(Checked(memfd_create("err", MFD_CLOEXEC), "capture output"));
  const int exit_code = Process(launch, out.get(), err.get()).Wait();
  return {exit_code, ReadFile(out.ProcPath()), ReadFile(err.ProcPath())};
}

std::string RunOrThrow(const Launch& launch) {
  Outcome outcome = Run(launch);
  if (outcome.exit_code == 0) return std::move(outcome.out);
  throw Problem(
      fmt::format("\"{}\" exited with {}", fmt::join(launch.command, " "), outcome.exit_code),
      outcome.err.empty() ? outcome.out : outcome.err);
}

std::vector<pid_t> AllProcesses() {
  std::vector<pid_t> processes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t process = LeadingNumber<pid_t>(entry.path().filename().native());
    if (process != 0) processes.push_back(process);
  }
  return processes;
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  const std::string parent_line = fmt::format("\nPPid:\t{}\n", parent);
  for (const pid_t process : AllProcesses()) {
    std::ostringstream status;
    status << std::ifstream(fmt::format("/proc/{}/status", process)).rdbuf();
    if (status.str().find(parent_line) != std::string::npos) children.push_back(process);
  }
  return children;
}

std::string NameOfProcess(pid_t process) {
  std::string name;
  if (ProcessWatch(process).Alive())
    std::getline(std::ifstream(fmt::format("/proc/{}/comm", process)), name);
  return name;
}

bool IsBlocked(pid_t task) {
  std::ifstream status(fmt::format("/proc/{}/status", task));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State:\tS") || line.starts_with("State:\tD")) return true;
  }
  return false;
}

void KillAndAwait(const std::vector<pid_t>& processes) {
  std::list<ProcessWatch> watches;
  for (const pid_t process : processes) watches.emplace_back(process);
  for (const ProcessWatch& watch : watches) {
    syscall(SYS_pidfd_send_signal, watch.descriptor().get(), SIGKILL, nullptr, 0);
  }
  for (const ProcessWatch& watch : watches) {
    if (!watch.WaitForExit(std::chrono::seconds(60))) throw Problem("a killed process lives on");
  }
}

void KillTogether(const std::vector<pid_t>& processes) {
  for (const pid_t process : processes) kill(process, SIGSTOP);
  KillAndAwait(processes);
}

void KillProcessesOf(const Path& data) {
  for (std::vector<pid_t> left; !(left = ProcessesOf(data)).empty();) KillTogether(left);
}

bool Eventually(const std::function<bool()>& condition, std::chrono::milliseconds timeout,
                std::chrono::microseconds pause) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

std::string ReadFile(const Path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) ThrowErrno(errno, "read", path.native());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void AppendToFile(const Path& path, const std::string& text) {
  Checked(write(OpenForAppending(path).get(), text.data(), text.size()), "write", path.native());
}

}  // namespace clogfs::rig
