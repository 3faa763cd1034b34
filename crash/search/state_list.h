// The states that were tried, by number, for replay: a line of JSON for each, beside the trace.

#pragma once

#include <istream>
#include <mutex>

#include "clogengine/base/encoding.h"
#include "crash/states/state.h"
#include "fusefs/ipc/fields.h"

namespace clogfs::crash {

inline constexpr const char* kStatesFile = "states";

class StateList {
 public:
  explicit StateList(Directory& folder) : file_(folder.Create(kStatesFile, 0644)) {}

  // A later state of the same number takes the place of an earlier one.
  void Add(uint64_t number, const State& state) {
    const std::string line = std::to_string(number) + " " + JsonText(ToJson(state)) + "\n";
    const std::lock_guard lock(mutex_);
    file_->Write(std::exchange(size_, size_ + line.size()), line);
  }

  // Throws Malformed.
  static std::optional<State> Find(std::istream& lines, uint64_t number) try {
    const std::string prefix = std::to_string(number) + " ";
    std::optional<State> state;
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(prefix))
        state = FromJson<State>(Json::parse(line.substr(prefix.size())));
    }
    return state;
  } catch (const Json::exception&) {
    throw Malformed("its list of states is damaged");
  }

 private:
  const std::unique_ptr<File> file_;
  std::mutex mutex_;
  uint64_t size_ = 0;
};

}  // namespace clogfs::crash
