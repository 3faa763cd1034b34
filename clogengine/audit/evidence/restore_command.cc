#include "clogengine/audit/evidence/restore_command.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <future>
#include <map>
#include <utility>

#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/base/encoding.h"
#include "clogengine/base/jobs.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kRestoredFilesKept = 6;
constexpr uint64_t kMostBytesFetchedAhead = 256 * kMiB;
constexpr size_t kMostCommandBytesQuoted = 400;
// As for the server, a higher status means that the command is broken, and not that a file is
// absent.
constexpr int kHighestOrdinaryStatus = 125;

// People write %p with quotes and without, so it must mean the same to a shell either way.
std::string MakePlainFolder() {
  const std::string given = TemporaryFolder();
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || std::strchr("/._-", c); };
  const bool usable = given.starts_with('/') && std::ranges::all_of(given, is_plain) &&
                      eaccess(given.c_str(), W_OK | X_OK) == 0;
  std::string path = (usable ? given : "/tmp") + "/clogfs-wal-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) ThrowErrno(errno, "create", path);
  return path;
}

// In a process group of its own, so that it can be killed with its children.
pid_t StartShell(std::vector<const char*> words, int input, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, output, stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  words.insert(words.begin(), {"sh", "-c"});
  words.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, "/bin/sh", &actions, &attributes,
                                const_cast<char**>(words.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) ThrowErrno(error, "run", "/bin/sh");
  return child;
}

int AwaitChild(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

// A shell that outlives us, however we end. It is told which commands run, and once its input
// ends, it kills those and removes the folder.
constexpr const char* kSweeperScript =
    R"(trap '' HUP INT TERM; while read -r line; do groups=$line; done
       for group in $groups; do kill -s KILL -- "-$group"; done; rm -rf -- "$1")";
constexpr std::array kEndingSignals = {SIGHUP, SIGINT, SIGTERM};

struct Sweeper {
  void Sweep() {
    close(std::exchange(input, -1));
    if (pid != 0) AwaitChild(std::exchange(pid, 0));
  }
  void Tell(const std::string& group) const {
    send(input, (group + "\n").data(), group.size() + 1, MSG_NOSIGNAL);
  }

  pid_t pid = 0;
  int input = -1;
};

std::map<const RestoreCommand*, Sweeper> sweepers;

void SweepAndEnd(int signal) {
  for (auto& [command, sweeper] : sweepers) sweeper.Sweep();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// On one line.
std::string LastWordsIn(File& output) {
  const uint64_t size = output.Stat().st_size;
  std::string words =
      output.Read(size - std::min(size, kMostCommandBytesQuoted), kMostCommandBytesQuoted);
  std::ranges::replace_if(
      words, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return words.substr(0, words.find_last_not_of(' ') + 1);
}

// Whether it is whole, and no page is another segment's. Those after a switch are zeros.
bool IsAllOfSegment(File& file, const std::string& name) {
  const Bytes header = file.Read(0, wal::kLongHeaderBytes);
  const uint64_t size = file.Stat().st_size;
  if (header.size() < wal::kLongHeaderBytes ||
      GetAt<uint32_t>(header, wal::kSegmentBytesAt) != size)
    return false;
  const uint64_t step = std::max<uint64_t>(GetAt<uint32_t>(header, wal::kPageBytesAt), kKiB);
  for (uint64_t at = 0; at < size; at += step) {
    const Bytes field = file.Read(at + wal::kPageAddressAt, sizeof(WalLocation));
    if (field.size() < sizeof(WalLocation)) return false;
    const auto address = GetAt<WalLocation>(field, 0);
    if (address != 0 && address != wal::StartOf(name, size) + at) return false;
  }
  return true;
}

// With %f, %p, %r and %% replaced, once each, as the server does it.
std::string ExpandRestoreCommand(const std::string& command, const std::string& name,
                                 const std::string& path) {
  std::string line;
  for (size_t at = 0; at < command.size(); ++at) {
    const char code = command[at] == '%' ? command[at + 1] : '\0';
    if (code == 'f' || code == 'p') {
      line += code == 'f' ? name : path;
    } else if (code == 'r') {
      line.append(24, '0');  // No file is older, so a command that cleans up removes none.
    } else {
      line += command[at];
      if (code != '%') continue;
    }
    ++at;
  }
  return line;
}

}  // namespace

void RequireRestoreCommand(const std::string& command) {
  const std::string plain = ExpandRestoreCommand(command, "", "");
  if (ExpandRestoreCommand(command, "x", "") != plain &&
      ExpandRestoreCommand(command, "", "x") != plain) {
    return;
  }
  throw Problem("the restore command needs both %f and %p",
                "%f stands for the name of a WAL file, and %p for the path to write it to.",
                "Give it as in postgresql.conf, such as 'gunzip < /archive/%f.gz > %p'.",
                Problem::Kind::kUsage);
}

RestoreCommand::RestoreCommand(std::string command, std::string directory,
                               std::chrono::seconds timeout)
    : command_(std::move(command)),
      directory_(std::move(directory)),
      timeout_(timeout),
      folder_(MakePlainFolder()) {
  // Whoever started us may have had it ignored, which would discard the command's status.
  std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create a socket");
  const Descriptor its_end(ends[0]);
  sweepers[this] = {StartShell({kSweeperScript, "sh", folder_.c_str()}, its_end.get(),
                               NewMemoryFile("sweeper").get()),
                    ends[1]};
  for (const int signal : kEndingSignals) {
    if (const auto before = std::signal(signal, SweepAndEnd); before != SIG_DFL)
      std::signal(signal, before);
  }
}

RestoreCommand::~RestoreCommand() {
  sweepers[this].Sweep();
  sweepers.erase(this);
  for (const auto& [name, one] : under_way_) AwaitChild(one.child);
}

std::shared_ptr<File> RestoreCommand::Open(const std::string& name) {
  for (const auto& [known, file] : recent_) {
    if (known == name) return file;
  }
  if (recent_.size() == kRestoredFilesKept) recent_.erase(recent_.begin());
  return recent_.emplace_back(name, Fetch(name)).second;
}

void RestoreCommand::TellSweeper() const {
  std::string groups;
  for (const auto& [name, one] : under_way_) groups += fmt::format("{} ", one.child);
  sweepers[this].Tell(groups);
}

void RestoreCommand::Begin(const std::string& name) {
  if (under_way_.contains(name)) return;
  Descriptor output = NewMemoryFile("restore-command");
  // posix_spawn can change the directory only from glibc 2.29.
  constexpr const char* kInDirectory = R"(cd -P -- "$1" || exit 126; exec /bin/sh -c "$2" sh)";
  const std::string line = ExpandRestoreCommand(command_, name, folder_ + "/" + name);
  under_way_[name] = {StartShell({kInDirectory, "sh", directory_.c_str(), line.c_str()},
                                 NewMemoryFile("nothing").get(), output.get()),
                      std::move(output)};
  for (auto& [other, one] : under_way_) one.had_company |= under_way_.size() > 1;
  TellSweeper();
}

// A command mostly waits, so each job gets two.
void RestoreCommand::FetchAhead(const std::string& name, File& file) {
  const uint64_t size = file.Stat().st_size;
  const WalLocation start = wal::StartOf(name, size);
  const uint64_t step = start - std::exchange(last_fetched_, start);
  if (Jobs() == 1 || must_run_alone_ || (step != size && step != -size)) return;
  const size_t count = std::min(2 * Jobs(), kMostBytesFetchedAhead / std::max(size, 16 * kMiB));
  const auto timeline = LeadingNumber<uint32_t>(name.substr(0, 8), 16);
  for (size_t i = 1; i <= count && start + i * step != 0 && under_way_.size() < 2 * count; ++i)
    Begin(wal::SegmentName(timeline, start + i * step, size));
}

RestoreCommand::Fetched RestoreCommand::Await(const std::string& name) {
  const pid_t child = under_way_.at(name).child;
  std::future<int> ending = std::async(std::launch::async, AwaitChild, child);
  const bool hung = ending.wait_for(timeout_) == std::future_status::timeout;
  if (hung) kill(-child, SIGKILL);
  Fetched fetched{ending.get(), hung, std::move(under_way_.extract(name).mapped())};
  TellSweeper();

  // It may have made a link.
  const std::string path = folder_ + "/" + name;
  Descriptor restored(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  unlink(path.c_str());
  if (fetched.status == 0 && restored) fetched.file = LinuxFileFrom(std::move(restored), name);
  return fetched;
}

std::shared_ptr<File> RestoreCommand::Fetch(const std::string& name) {
  if (!breakdown_.empty()) return nullptr;
  Begin(name);
  Fetched fetched = Await(name);
  const bool is_segment = wal::IsSegmentName(name);
  if (fetched.how.had_company && !fetched.hung &&
      (!fetched.file || (is_segment && !IsAllOfSegment(*fetched.file, name)))) {
    while (!under_way_.empty()) Await(std::string(under_way_.begin()->first));
    Begin(name);
    fetched = Await(name);
    must_run_alone_ = fetched.file != nullptr;
  }
  if (fetched.file && is_segment) {
    if (first_delivered_.empty()) first_delivered_ = name;
    FetchAhead(name, *fetched.file);
  }
  if (fetched.file) return fetched.file;
  const int status = fetched.status;
  const std::string words =
      LastWordsIn(*LinuxFileFrom(std::move(fetched.how.output), "its output"));
  const std::string account = fmt::format(
      "For {} it {}{}", name,
      fetched.hung
          ? fmt::format("did not end within {} s, the limit of --restore-timeout", timeout_.count())
      : status == 0       ? "wrote no file"
      : WIFEXITED(status) ? fmt::format("exited with {}", WEXITSTATUS(status))
                          : fmt::format("was ended by signal {}", WTERMSIG(status)),
      words.empty() ? "." : ": " + words);
  if (!WIFEXITED(status) || WEXITSTATUS(status) > kHighestOrdinaryStatus) breakdown_ = account;
  if (first_refusal_.empty() && is_segment) first_refusal_ = account;
  return nullptr;
}

}  // namespace clogfs
