#include "fusefs/report/daemon_log.h"

#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "clogengine/state/state_folder.h"

namespace clogfs {
namespace {

constexpr size_t kLogFileBytes = kMiB;
constexpr size_t kOldLogFiles = 3;
constexpr size_t kRecentMessages = 20;
constexpr const char* kPattern = "%Y-%m-%d %H:%M:%S.%e%z %l: %v";

}  // namespace

struct DaemonLog::Sinks {
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> recent =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(kRecentMessages);
  std::shared_ptr<spdlog::sinks::dist_sink_mt> file =
      std::make_shared<spdlog::sinks::dist_sink_mt>();
};

std::string DaemonLogPath(const DataDirectory& data) {
  return data.PathOf("global/") + kStateFolder + "/daemon.log";
}

DaemonLog::DaemonLog(const DataDirectory& data, bool foreground, bool at_rest)
    : path_(DaemonLogPath(data)), sinks_(std::make_unique<Sinks>()) {
  auto logger =
      std::make_shared<spdlog::logger>("", spdlog::sinks_init_list{sinks_->recent, sinks_->file});
  if (foreground) logger->sinks().push_back(std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern(kPattern);
  logger->flush_on(spdlog::level::info);
  spdlog::set_default_logger(std::move(logger));
  if (!at_rest || std::filesystem::exists(path_)) OpenFile();
}

DaemonLog::~DaemonLog() = default;

// A full disk must not keep clogfs from serving.
void DaemonLog::OpenFile() try {
  auto sink =
      std::make_shared<spdlog::sinks::rotating_file_sink_mt>(path_, kLogFileBytes, kOldLogFiles);
  sink->set_pattern(kPattern);
  sinks_->file->set_sinks({sink});
} catch (const spdlog::spdlog_ex& error) {
  spdlog::warn("going on without a log file: {}", error.what());
}

void DaemonLog::Repair() {
  const std::filesystem::path path = path_;
  if (exists(path.parent_path()) && !exists(path)) OpenFile();
}

std::vector<std::string> DaemonLog::RecentMessages() const {
  std::vector<std::string> messages;
  for (const auto& message : sinks_->recent->last_raw()) {
    messages.emplace_back(message.payload.begin(), message.payload.end());
  }
  return messages;
}

}  // namespace clogfs
