#include "lab/disk/disk_script.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "clogengine/base/numbers.h"

namespace clogfs::lab {
namespace {

uint64_t RequireNumber(std::string_view word, int base) {
  if (const std::optional<uint64_t> number = ParseNumber<uint64_t>(word, base)) return *number;
  throw std::invalid_argument(fmt::format("expected a number, not \"{}\"", word));
}

class Words {
 public:
  explicit Words(std::string line) {
    std::transform(line.begin(), line.end(), line.begin(),
                   [](unsigned char letter) { return std::tolower(letter); });
    rest_.str(line);
  }

  // Empty at the end of the line.
  std::string Next() {
    std::string word;
    rest_ >> word;
    return word;
  }

  uint64_t Number() { return RequireNumber(Next(), 10); }

  Bytes HexBytes() {
    const std::string word = Next();
    if (word.empty() || word.size() % 2 != 0) throw std::invalid_argument("expected hex bytes");
    Bytes bytes;
    for (size_t at = 0; at < word.size(); at += 2) {
      bytes += static_cast<char>(RequireNumber(word.substr(at, 2), 16));
    }
    return bytes;
  }

 private:
  std::istringstream rest_;
};

Request RequestNamed(const std::string& word) {
  if (word == "read") return Request::kRead;
  if (word == "write") return Request::kWrite;
  if (word == "flush") return Request::kFlush;
  throw std::invalid_argument(fmt::format("expected a kind of request, not \"{}\"", word));
}

bool HasSectorStartingWith(ByteView data, ByteView start) {
  for (size_t at = 0; at < data.size(); at += kSectorBytes) {
    if (data.substr(at).starts_with(start)) return true;
  }
  return false;
}

bool WaitsForSync(uint64_t process) {
  std::error_code gone;
  for (const auto& thread :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", process), gone)) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name.starts_with("iou-")) continue;  // These keep the call that made them, even when idle.
    int64_t call = -1;
    std::ifstream(thread.path() / "syscall") >> call;
    for (const int64_t sync : {SYS_io_uring_enter, SYS_fsync, SYS_fdatasync, SYS_sync_file_range}) {
      if (call == sync) return true;
    }
  }
  return false;
}

CutTrigger ParseTrigger(const std::string& kind, Words& words) {
  CutTrigger trigger;
  if (kind != "any") trigger.counted = RequestNamed(kind);
  trigger.count = words.Number();
  if (trigger.count == 0 || trigger.counted == Request::kRead) {
    throw std::invalid_argument("a cut needs at least one write or flush");
  }
  const std::string condition = words.Next();
  if (condition == "after-bytes") {
    trigger.starts_at = [bytes = words.HexBytes()](ByteView data) {
      return data.find(bytes) != ByteView::npos;
    };
  } else if (condition == "after-sector") {
    trigger.starts_at = [bytes = words.HexBytes()](ByteView data) {
      return HasSectorStartingWith(data, bytes);
    };
  } else if (condition == "while-syncing") {
    trigger.counts_while = [process = words.Number()] { return WaitsForSync(process); };
  } else if (!condition.empty()) {
    throw std::invalid_argument(fmt::format("unknown condition \"{}\"", condition));
  }
  return trigger;
}

}  // namespace

std::string RunDiskCommand(VolatileDisk& disk, const std::string& line) try {
  Words words(line);
  const std::string command = words.Next();
  if (command == "cut") {
    const std::string kind = words.Next();
    kind.empty() ? disk.Cut() : disk.Arm(ParseTrigger(kind, words));
  } else if (command == "fail") {
    const Request kind = RequestNamed(words.Next());
    disk.Fail(kind, words.Number());
  } else if (command == "flush-us") {
    disk.SetFlushTime(std::chrono::microseconds(words.Number()));
  } else if (command == "read-us") {
    disk.SetReadTime(std::chrono::microseconds(words.Number()));
  } else if (command == "count") {
    return std::to_string(disk.Count(RequestNamed(words.Next())));
  } else if (!command.empty()) {
    throw std::invalid_argument(fmt::format("unknown command \"{}\"", command));
  }
  return "ok";
} catch (const std::invalid_argument& error) {
  return std::string("error: ") + error.what();
}

std::string Hex(ByteView bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace clogfs::lab
