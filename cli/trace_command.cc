#include <fmt/chrono.h>
#include <fmt/format.h>

#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "fusefs/client/daemon_client.h"
#include "fusefs/client/status.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"
#include "fusefs/report/local_time.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kAnswerTimeout(30);

std::string Row(std::string_view time, std::string_view pid, std::string_view process,
                std::string_view operation, std::string_view file, std::string_view page,
                std::string_view covers, std::string_view took, std::string_view result) {
  return fmt::format("{:<15} {:>7} {:<12} {:<7} {:<26} {:>5} {:<29} {:>9} {}\n", time, pid, process,
                     operation, file, page, covers, took, result);
}

// Names come from users, and must neither break the line nor reach the terminal as commands.
std::string Word(const Json& line, const char* key) {
  if (!line.contains(key)) return "-";
  if (!line.at(key).is_string()) return line.at(key).dump();
  const std::string text = line.at(key);
  const bool plain = std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7F; });
  return plain ? text : fmt::format("{:?}", text);
}

std::string LineText(const Json& line) {
  const int64_t time_us = line.at("time_us");
  const std::string time =
      fmt::format("{:%T}.{:06}", LocalTimeOf(time_us / 1'000'000), time_us % 1'000'000);
  std::string page = Word(line, "page");
  if (const int pages = line.value("pages", 1); pages > 1) {
    page += fmt::format("-{}", line.value("page", 0) + pages - 1);
  }
  std::string covers = "-";
  if (line.contains("entry")) {
    covers = fmt::format("{}s {}-{}", Word(line, "entry"), Word(line, "first"), Word(line, "last"));
  } else if (line.contains("files")) {
    covers = Word(line, "files") + (line.at("files") == 1 ? " file" : " files");
  }
  std::string result = Word(line, "result");
  if (line.contains("error")) result += ": " + line.value("error", "");
  return Row(time, Word(line, "pid"), Word(line, "process"), Word(line, "operation"),
             Word(line, "file"), page, covers,
             fmt::format("{:.3f}", line.value("duration_us", 0.0) / 1000), result);
}

// Waits for as long as a daemon lives: it may be replacing its worker.
Channel AwaitWorker(const DataDirectory& data) {
  std::optional<DaemonClient> daemon;
  const auto subscribes = [&] {
    daemon = DaemonClient::Connect(data);
    if (daemon && daemon->Ask(Request::kTrace, kAnswerTimeout)) return true;
    if (!TryDaemonLock(data)) return false;
    throw Problem(fmt::format("the daemon for \"{}\" has gone", data.path),
                  "It said nothing of an unmount, so it has probably died.",
                  fmt::format("Its log is \"{}\".", DaemonLogPath(data)));
  };
  while (!AwaitDaemon(kAnswerTimeout, subscribes)) continue;
  return Channel(daemon->channel().Duplicate());
}

class TraceCommand final : public Command {
 public:
  Description Describe() override {
    return {"trace", "Print a live line for each SLRU write and fsync, and each batch of syncs",
            "  clogfs trace -D /var/lib/postgresql/13/main\n"
            "  clogfs trace --format json | jq 'select(.duration_us > 1000)'"};
  }

  void AddOptions(CLI::App& app) override {
    data_.AddTo(app);
    AddChoice(app, "--format", format_, {"text", "json"}, "The form of each line", "FORMAT");
  }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.Find();
    RequireRootOrOwner(data);
    MoveNextToDaemon(data);
    BecomeOwner(data);
    RequireMounted(data,
                   "A trace shows what passes through the mounts. \"clogfs doctor\" needs none.");
    Channel daemon = AwaitWorker(data);
    Print(console, {{"notice", "started"}},
          Row("TIME", "PID", "PROCESS", "OP", "FILE", "PAGE", "COVERS", "MS", "RESULT"));
    while (!Follow(daemon, console)) {
      daemon = AwaitWorker(data);
      Print(console, {{"notice", "worker_restarted"}},
            "-- the worker was restarted, and lines may be missing here\n");
    }
    Print(console, {{"notice", "unmounted"}}, "-- unmounted\n");
    return ExitCode::kDone;
  }

 private:
  // Returns true after an unmount, and false if the worker has gone without one.
  bool Follow(const Channel& daemon, Console console) const {
    while (const std::optional<Json> message = daemon.Receive(Channel::kForever)) {
      if (const uint64_t lost = message->at("lost"); lost > 0) {
        Print(console, {{"notice", "lost"}, {"lines", lost}},
              fmt::format("-- {} lines lost, because this reader fell behind\n", lost));
      }
      if (message->contains("unmounted")) return true;
      for (const Json& line : message->at("lines")) {
        console.out << (format_ == "json" ? JsonText(line) + "\n" : LineText(line));
      }
      console.Flush();
    }
    return false;
  }

  void Print(Console console, const Json& json, const std::string& text) const {
    console.out << (format_ == "json" ? JsonText(json) + "\n" : text);
    console.Flush();
  }

  DataDirectoryOption data_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeTraceCommand() { return std::make_unique<TraceCommand>(); }

}  // namespace clogfs
