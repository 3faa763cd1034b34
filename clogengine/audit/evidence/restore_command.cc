#include "clogengine/audit/evidence/restore_command.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kRestoredFilesKept = 6;
constexpr size_t kMostCommandBytesQuoted = 400;
// As for the server, a higher status means that the command is broken, and not that a file is
// absent.
constexpr int kHighestOrdinaryStatus = 125;

// People write %p with quotes and without, so it must mean the same to a shell either way.
std::string MakePlainFolder() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string_view given = chosen != nullptr ? chosen : "";
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || std::strchr("/._-", c); };
  const bool usable = given.starts_with('/') && std::ranges::all_of(given, is_plain) &&
                      access(chosen, W_OK | X_OK) == 0;
  std::string path = std::string(usable ? given : "/tmp") + "/clogfs-wal-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) ThrowErrno(errno, "create", path);
  return path;
}

// Returns the status as waitpid has it.
int RunShell(const std::string& line, const std::string& directory, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  // posix_spawn can change the directory only from glibc 2.29.
  constexpr const char* kInDirectory = R"(cd -P -- "$1" || exit 126; exec /bin/sh -c "$2" sh)";
  const std::array<const char*, 7> words = {
      "sh", "-c", kInDirectory, "sh", directory.c_str(), line.c_str(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawn(&child, "/bin/sh", &actions, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) ThrowErrno(error, "run", "/bin/sh");
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) ThrowErrno(errno, "wait for", "/bin/sh");
  }
  return status;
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

RestoreCommand::RestoreCommand(std::string command, std::string directory)
    : command_(std::move(command)), directory_(std::move(directory)) {
  // Whoever started us may have had it ignored, which would discard the command's status.
  std::signal(SIGCHLD, SIG_DFL);
}

RestoreCommand::~RestoreCommand() {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

std::shared_ptr<File> RestoreCommand::Open(const std::string& name) {
  for (const auto& [known, file] : recent_) {
    if (known == name) return file;
  }
  if (recent_.size() == kRestoredFilesKept) recent_.erase(recent_.begin());
  return recent_.emplace_back(name, Fetch(name)).second;
}

std::shared_ptr<File> RestoreCommand::Fetch(const std::string& name) {
  if (folder_.empty()) folder_ = MakePlainFolder();
  const std::string path = folder_ + "/" + name;
  Descriptor output = NewMemoryFile("restore-command");
  const int status = RunShell(ExpandRestoreCommand(command_, name, path), directory_, output.get());
  // It may have made a link.
  Descriptor restored(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  unlink(path.c_str());
  if (status == 0 && restored) return LinuxFileFrom(std::move(restored), name);

  const std::string words = LastWordsIn(*LinuxFileFrom(std::move(output), "its output"));
  const std::string ending =
      (status == 0         ? std::string("wrote no file")
       : WIFEXITED(status) ? fmt::format("exited with {}", WEXITSTATUS(status))
                           : fmt::format("was ended by signal {}", WTERMSIG(status))) +
      (words.empty() ? "." : ": " + words);
  if (!WIFEXITED(status) || WEXITSTATUS(status) > kHighestOrdinaryStatus) {
    throw Problem(fmt::format("the restore command failed for {}", name), "It " + ending,
                  "It runs in the data directory, as its owner. Give the program's full path.");
  }
  if (first_failure_.empty() && wal::IsSegmentName(name)) {
    first_failure_ = fmt::format("For {} it {}", name, ending);
  }
  return nullptr;
}

}  // namespace clogfs
