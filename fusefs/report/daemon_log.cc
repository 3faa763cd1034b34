#include "fusefs/report/daemon_log.h"

#include <poll.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/spdlog.h>
#include <syslog.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "clogengine/state/state_folder.h"
#include "fusefs/report/system_log.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kLogFileBytes = kMiB;
// Rotating creates a file, so it is left to Repair, unless a flood would fill the disk.
constexpr size_t kFloodBytes = 16 * kMiB;
constexpr size_t kOldLogFiles = 3;
constexpr size_t kRecentMessages = 20;
constexpr const char* kPattern = "%Y-%m-%d %H:%M:%S.%e%z %l: %v";

bool StandardErrorIsTheJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  FileStatus ours{};
  return stream != nullptr && fstat(STDERR_FILENO, &ours) == 0 &&
         stream == fmt::format("{}:{}", ours.st_dev, ours.st_ino);
}

// A pipe or a socket that polls as writable takes PIPE_BUF bytes without waiting.
void OfferToStandardError(std::string_view text) {
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  while (!text.empty() && poll(&room, 1, 0) > 0 && room.revents == POLLOUT) {
    const ssize_t count =
        write(STDERR_FILENO, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    if (count <= 0) return;
    text.remove_prefix(count);
  }
}

int SeverityOf(spdlog::level::level_enum level) {
  if (level == spdlog::level::warn) return LOG_WARNING;
  return level == spdlog::level::err ? LOG_ERR : LOG_CRIT;
}

// For the readers that may stall: syslog, and whoever has our standard error.
class ReadersSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  ReadersSink(const DataDirectory& data, bool foreground)
      : system_log_(data.path), foreground_(foreground) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    const bool sent =
        message.level >= spdlog::level::warn && system_log_.Send(SeverityOf(message.level), text);
    if (!foreground_ || (sent && StandardErrorIsTheJournal())) return;
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    OfferToStandardError({line.data(), line.size()});
  }
  void flush_() override {}

  SystemLog system_log_;
  const bool foreground_;
};

}  // namespace

struct DaemonLog::Sinks {
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> recent =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(kRecentMessages);
  std::shared_ptr<spdlog::sinks::dist_sink_mt> file =
      std::make_shared<spdlog::sinks::dist_sink_mt>();
};

std::string DaemonLogPath(const DataDirectory& data) try {
  const std::string global = data.PathOf("global");
  return global + "/" + Locate(*OpenLinuxDirectory(global), StatePart::kDaemonLog);
} catch (const std::system_error&) {
  return data.PathOf("global/") + PathOf(StatePart::kDaemonLog);
}

DaemonLog::DaemonLog(const DataDirectory& data, bool foreground, bool at_rest,
                     std::shared_ptr<Directory> global)
    : global_path_(data.PathOf("global")),
      sinks_(std::make_unique<Sinks>()),
      global_(std::move(global)) {
  auto logger = std::make_shared<spdlog::logger>(
      "", spdlog::sinks_init_list{sinks_->recent, std::make_shared<ReadersSink>(data, foreground),
                                  sinks_->file});
  logger->set_pattern(kPattern);
  logger->flush_on(spdlog::level::info);
  // spdlog's own handler would wait for standard error.
  logger->set_error_handler([](const std::string&) {});
  spdlog::set_default_logger(std::move(logger));
  TendFile(!at_rest, !at_rest);
}

DaemonLog::~DaemonLog() = default;

void DaemonLog::Repair() { TendFile(false, true); }

// A full disk must not keep clogfs from serving.
void DaemonLog::TendFile(bool may_create_folder, bool may_create_file) try {
  if (!global_) global_ = OpenLinuxDirectory(global_path_);
  StateFolder::Inspect(*global_);
  if (may_create_folder) MakeStateFolders(*global_);
  const std::string path = Locate(*global_, StatePart::kDaemonLog);
  const std::optional<FileStatus> file = global_->Stat(path);
  if (!file && !(may_create_file && global_->Stat(kPartsFolder))) return;
  const bool rotate = may_create_file && file && std::cmp_greater(file->st_size, kLogFileBytes);
  if (file && path == open_file_ && !rotate) return;
  // This fails at once, where spdlog would sleep and try again, follow a link or wait at a FIFO.
  file ? global_->Open(path, Access::kReadWrite) : global_->Create(path, StateFileMode(*global_));
  auto sink = std::make_shared<spdlog::sinks::rotating_file_sink_mt>(
      ProcPathOf(*global_) + "/" + path, kFloodBytes, kOldLogFiles, rotate);
  sink->set_pattern(kPattern);
  sinks_->file->set_sinks({sink});
  open_file_ = path;
  last_failure_.clear();
} catch (const std::exception& error) {
  sinks_->file->set_sinks({});
  open_file_.clear();
  if (std::exchange(last_failure_, error.what()) == error.what()) return;
  spdlog::warn("going on without a log file: {}", error.what());
}

std::vector<std::string> DaemonLog::RecentMessages() const {
  std::vector<std::string> messages;
  for (const auto& message : sinks_->recent->last_raw()) {
    messages.emplace_back(message.payload.begin(), message.payload.end());
  }
  return messages;
}

}  // namespace clogfs
