#include "crash/stage/commands.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"
#include "crash/stage/stage.h"
#include "iosched/disk.h"

namespace clogfs::crash {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr int kLookEveryMs = 20;
constexpr size_t kOutputBytes = 2000;
constexpr std::chrono::seconds kTimeToLeave(3);
constexpr int kNotFound = 127;
constexpr int kNotExecutable = 126;

// A filesystem that a command may fill. A tenth of what was free stays so.
class Room {
 public:
  explicit Room(rig::Path path) : path_(std::move(path)), at_first_(space(path_).available) {}

  uint64_t Taken() const {
    return at_first_ - std::min<uint64_t>(at_first_, space(path_).available);
  }
  bool IsNearlyFull() const { return Taken() > at_first_ - at_first_ / 10; }
  // Others write to the same filesystem, so less room there is only a reason to count our files.
  bool HasGrownBy(uint64_t bytes) {
    if (Taken() <= by_others_ + bytes) return false;
    const uint64_t ours = BytesChanged();
    by_others_ = Taken() - std::min(Taken(), ours);
    return ours > bytes;
  }

 private:
  uint64_t BytesChanged() const {
    constexpr uint64_t kBlockBytes = 512;
    uint64_t bytes = 0;
    std::error_code gone;
    for (std::filesystem::recursive_directory_iterator at(path_, gone), end; at != end;
         at.increment(gone)) {
      FileStatus status{};
      if (lstat(at->path().c_str(), &status) == 0 && status.st_ctime + 1 >= start_)
        bytes += status.st_blocks * kBlockBytes;
    }
    return bytes;
  }

  const rig::Path path_;
  const uint64_t at_first_;
  const time_t start_ = time(nullptr);
  uint64_t by_others_ = 0;
};

class Guard {
 public:
  Guard(const Limits& limits, const std::function<uint64_t()>& bytes_recorded)
      : limits_(limits), bytes_recorded_(bytes_recorded) {}

  // Empty while the command is within its limits.
  std::optional<Ending> Look() {
    const SteadyClock::time_point now = SteadyClock::now();
    if (bytes_recorded_ && std::exchange(recorded_, bytes_recorded_()) != recorded_) active_ = now;
    for (Room& room : rooms_) {
      if (room.IsNearlyFull()) {
        return Ending{
            fmt::format("was stopped before it filled the disk, at {} MiB", room.Taken() / kMiB),
            "Have it write less, or set TMPDIR to a larger disk."};
      }
      // What is recorded lies both in the trace and in the files.
      if (recorded_ > limits_.most_bytes ||
          room.HasGrownBy(limits_.most_bytes * (bytes_recorded_ ? 3 : 1))) {
        return Ending{fmt::format("was stopped after writing {} MiB", limits_.most_bytes / kMiB),
                      "If it is meant to write more, raise --max-mib."};
      }
    }
    const bool is_idle = now - active_ > limits_.timeout;
    if (!is_idle && now - start_ <= Limits::kTimesWhileWriting * limits_.timeout) return {};
    return Ending{
        is_idle && bytes_recorded_
            ? fmt::format("was stopped after {} s without a write", limits_.timeout.count())
            : fmt::format("did not end within {} s",
                          limits_.timeout.count() * (is_idle ? 1 : Limits::kTimesWhileWriting)),
        "If it does not hang, raise --timeout."};
  }

 private:
  const Limits& limits_;
  const std::function<uint64_t()>& bytes_recorded_;
  std::array<Room, 3> rooms_ = {Room("."), Room(kRoot), Room(kTemporary)};
  const SteadyClock::time_point start_ = SteadyClock::now();
  SteadyClock::time_point active_ = start_;
  uint64_t recorded_ = 0;
};

Ending EndingOf(int exit_code) {
  if (exit_code == 0) return {};
  const bool is_out_of_reach = exit_code == kNotFound || exit_code == kNotExecutable;
  return {fmt::format("exited with {}", exit_code), is_out_of_reach ? kHintOnPaths : ""};
}

}  // namespace

Ending RunWithin(const Limits& limits, const rig::Launch& launch,
                 const std::function<uint64_t()>& bytes_recorded) {
  std::array<int, 2> ends{};
  Checked(pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  fchmod(writer.get(), 0666);  // For another user's "> /dev/stderr".
  fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  Guard guard(limits, bytes_recorded);
  rig::Process process(launch, writer.get(), writer.get());
  const ProcessWatch watch(process.pid());

  std::string output;
  std::optional<Ending> ending;
  for (bool runs = true; runs && !ending; ending = guard.Look()) {
    std::array<pollfd, 2> events = {
        {{reader.get(), POLLIN, 0}, {watch.descriptor().get(), POLLIN, 0}}};
    poll(events.data(), events.size(), kLookEveryMs);
    runs = process.Running();
    std::array<char, 64 * kKiB> part;  // As much as a pipe holds.
    output.append(part.data(), std::max<ssize_t>(read(reader.get(), part.data(), part.size()), 0));
    output.erase(0, output.size() - std::min(output.size(), kOutputBytes));
  }
  if (!ending) ending = EndingOf(process.Wait());
  ending->output = output.substr(0, output.find_last_not_of(" \r\n") + 1);
  return *ending;
}

void RequireSuccess(const std::string& what, const Ending& ending) {
  if (!ending.Failed()) return;
  throw Problem(fmt::format("{} {}, with no crash", what, ending.how),
                ending.output.empty() ? "" : "Its output ends:\n" + ending.output, ending.hint);
}

void RequireNoProcessLeft(const std::string& what) {
  std::vector<std::string> names;
  const auto all_have_left = [&] {
    names.clear();
    for (const pid_t process : rig::AllProcesses()) {
      std::string name = process > getpid() ? rig::NameOfProcess(process) : "";
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
    return names.empty();
  };
  if (rig::Eventually(all_have_left, kTimeToLeave)) return;
  throw Problem(
      fmt::format("{} left processes running: {}", what, fmt::join(names, ", ")),
      fmt::format("They were still there after {} s, and have been ended.", kTimeToLeave.count()),
      "Have it wait for whatever it starts, or stop that.");
}

}  // namespace clogfs::crash
