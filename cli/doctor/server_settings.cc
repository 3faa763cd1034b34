#include "cli/doctor/server_settings.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <regex>

#include "clogengine/host/process_watch.h"
#include "clogengine/pg/postmaster_opts.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

using Words = std::vector<std::string>;
using std::filesystem::path;

constexpr std::chrono::seconds kAnswerTimeout(10);
constexpr size_t kMostTextBytes = 64 * kKiB;

struct Answer {
  std::string value;  // Empty unless the program succeeds in time.
  std::string complaint;
};

// Runs a program away from our terminal and our descriptors.
Answer OutputOf(Words command, std::string variable) try {
  Descriptor output = NewMemoryFile("output");
  Descriptor errors = NewMemoryFile("errors");
  const Descriptor nothing(Checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null"));
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::array<char*, 2> environment = {variable.data(), nullptr};

  // posix_spawn can change the directory and close the rest only from glibc 2.34.
  const pid_t child = fork();
  if (child < 0) return {};
  if (child == 0) {
    // Copies, since each may have the number of a standard stream that was closed.
    const int out = fcntl(output.get(), F_DUPFD, STDERR_FILENO + 1);
    const int err = fcntl(errors.get(), F_DUPFD, STDERR_FILENO + 1);
    const int null = fcntl(nothing.get(), F_DUPFD, STDERR_FILENO + 1);
    if (dup2(null, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0 ||
        dup2(err, STDERR_FILENO) < 0 || setsid() < 0 || chdir("/") != 0) {
      _exit(1);
    }
    closefrom(STDERR_FILENO + 1);
    execve(arguments[0], arguments.data(), environment.data());
    _exit(1);
  }
  if (!ProcessWatch(child).WaitForExit(kAnswerTimeout)) kill(child, SIGKILL);
  int status = 0;
  const bool succeeded = waitpid(child, &status, 0) == child && status == 0;
  const std::string said =
      LinuxFileFrom(std::move(succeeded ? output : errors), "output")->Read(0, kMostTextBytes);
  return succeeded ? Answer{said} : Answer{"", said};
} catch (const std::system_error&) {
  return {};  // The kernel's check names what is missing.
}

// The ways in which this cluster may be started, the likeliest first.
std::vector<Words> CommandLinesToTry(const DataDirectory& data) {
  const std::string version = data.version.Name();
  Words programs = {"/usr/lib/postgresql/" + version + "/bin/postgres",
                    "/usr/pgsql-" + version + "/bin/postgres"};
  std::vector<Words> option_lists;
  if (const Words last = LastServerCommand(data.path); !last.empty()) {
    const path name = path(last[0]).filename();
    if (name == "postgres" || name == "postmaster") programs.insert(programs.begin(), last[0]);
    Words options(last.begin() + 1, last.end());
    option_lists.push_back(options);
    // The last -D counts. The recorded one may be relative, or from before the cluster moved.
    options.insert(options.end(), {"-D", data.path});
    option_lists.push_back(options);
  }
  option_lists.push_back({"-D", data.path});
  std::error_code not_debian;
  for (const path& folder :
       std::filesystem::directory_iterator("/etc/postgresql/" + version, not_debian)) {
    option_lists.push_back({"-D", folder});
  }

  std::vector<Words> commands;
  for (const std::string& program : programs) {
    for (Words command : option_lists) {
      command.insert(command.begin(), program);
      commands.push_back(std::move(command));
    }
  }
  return commands;
}

Answer Ask(const DataDirectory& data, Words command, const char* setting) {
  command.insert(command.begin() + 1, {"-C", setting});
  Answer answer = OutputOf(std::move(command), "PGDATA=" + data.path);
  if (answer.value.ends_with('\n')) answer.value.pop_back();
  return answer;
}

// In one line, without the times and process IDs. Empty unless the server has given up on a file.
std::string RejectionIn(const std::string& complaint) {
  static const std::regex message("(LOG|FATAL|DETAIL|HINT): +([^\n]{0,500}[^.\n])");
  std::string rejection;
  if (complaint.find("FATAL:") == std::string::npos) return rejection;
  for (std::sregex_iterator line(complaint.begin(), complaint.end(), message), end; line != end;
       ++line)
    rejection += (rejection.empty() ? "" : " ") + line->str(2) + ".";
  return rejection;
}

}  // namespace

SettingsReading ReadServerSettings(const DataDirectory& data) {
  SettingsReading reading;
  for (const Words& command : CommandLinesToTry(data)) {
    const auto ask = [&](const char* setting) { return Ask(data, command, setting).value; };
    const Answer folder = Ask(data, command, "data_directory");
    if (reading.rejection.empty()) reading.rejection = RejectionIn(folder.complaint);
    // A copy of a cluster inherits the original's postmaster.opts.
    std::error_code missing;
    if (!std::filesystem::equivalent(folder.value, data.path, missing)) continue;
    const auto number = [&](const char* name) { return std::atoll(ask(name).c_str()); };
    ServerSettings settings{
        .fsync = ask("fsync") != "off",
        .track_commit_timestamp = ask("track_commit_timestamp") == "on",
        .update_process_title = ask("update_process_title") != "off",
        .shared_buffer_pages = static_cast<uint64_t>(number("shared_buffers")),
        .checkpoint_timeout = std::chrono::seconds(number("checkpoint_timeout")),
        .config_file = ask("config_file")};
    if (settings.checkpoint_timeout.count() > 0 && !settings.config_file.empty()) return {settings};
  }
  return reading;
}

}  // namespace clogfs::doctor
