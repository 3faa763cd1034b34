#include "cli/tuning.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "cli/setup/stored_tuning.h"

namespace clogfs {
namespace {

struct Knob {
  const char* name;
  uint64_t least;
  uint64_t most;
  const char* help;  // With {} for the default.
  uint64_t (*get)(const DaemonOptions&);
  void (*set)(DaemonOptions&, uint64_t);
};

template <uint64_t EngineSettings::*kBytes>
constexpr Knob MiBKnob(const char* name, uint64_t least, uint64_t most, const char* help) {
  return {name,
          least,
          most,
          help,
          [](const DaemonOptions& options) { return options.settings.*kBytes / kMiB; },
          [](DaemonOptions& options, uint64_t mib) { options.settings.*kBytes = mib * kMiB; }};
}

template <std::chrono::seconds EngineSettings::*kTime, typename Unit>
constexpr Knob TimeKnob(const char* name, uint64_t most, const char* help) {
  return {
      name,
      1,
      most,
      help,
      [](const DaemonOptions& options) -> uint64_t { return options.settings.*kTime / Unit(1); },
      [](DaemonOptions& options, uint64_t count) { options.settings.*kTime = Unit(count); }};
}

constexpr std::array kKnobs = {
    MiBKnob<&EngineSettings::cache_bytes>("--cache-mib", 1, 1024,
                                          "The page cache's size, in MiB (default: {})"),
    MiBKnob<&EngineSettings::log_bytes>("--log-mib", 4, 1024,
                                        "The size of a new intent log, in MiB (default: {})"),
    MiBKnob<&EngineSettings::scrub_bytes_per_second>(
        "--scrub-mib-per-second", 1, 4096, "How fast a scrub reads, in MiB a second (default: {})"),
    TimeKnob<&EngineSettings::scrub_interval, std::chrono::hours>(
        "--scrub-hours", 8760, "Hours between two scrubs (default: {})"),
    Knob{"--reserve-mib", 1, 1 << 30,
         "The free space that the state leaves alone, in MiB (default: the larger of 1024 and 5% "
         "of the disk, but at most three quarters of what is free)",
         [](const DaemonOptions& options) {
           return options.settings.reserve_bytes.value_or(0) / kMiB;
         },
         [](DaemonOptions& options, uint64_t mib) { options.settings.reserve_bytes = mib * kMiB; }},
    MiBKnob<&EngineSettings::trash_bytes>("--trash-mib", 1, 1 << 20,
                                          "The trash's size, in MiB (default: {})"),
    TimeKnob<&EngineSettings::trash_age, std::chrono::days>(
        "--trash-days", 3650, "Days for which the trash keeps an entry (default: {})"),
    Knob{"--hang-seconds", 1, 3600, "Seconds after which a frozen worker is replaced (default: {})",
         [](const DaemonOptions& options) -> uint64_t { return options.hang_timeout.count(); },
         [](DaemonOptions& options, uint64_t seconds) {
           options.hang_timeout = std::chrono::seconds(seconds);
         }}};

}  // namespace

void Tuning::AddTo(CLI::App& app) {
  mode_ = "auto";  // For the help.
  AddChoice(app, "--mode", mode_, {"auto", "checkpoint", "strict"},
            "checkpoint defers the server's segment fsyncs, and strict defers nothing. auto is "
            "checkpoint",
            "MODE");
  mode_.clear();
  numbers_.resize(kKnobs.size());
  const DaemonOptions defaults;
  for (size_t i = 0; i < kKnobs.size(); ++i) {
    const Knob& knob = kKnobs.at(i);
    AddNumber(app, knob.name, numbers_[i], knob.least, knob.most,
              fmt::format(fmt::runtime(knob.help), knob.get(defaults)));
  }
}

void Tuning::ApplyTo(DaemonOptions& options) const {
  EngineSettings& settings = options.settings;
  if (!mode_.empty())
    settings.mode = mode_ == ModeName(Mode::kStrict) ? Mode::kStrict : Mode::kCheckpoint;
  for (size_t i = 0; i < numbers_.size(); ++i) {
    if (numbers_[i] != 0) kKnobs.at(i).set(options, numbers_[i]);
  }
  // Unsynced images are mostly the cache's own, so a larger cache can hold more of them.
  settings.most_unsynced_bytes =
      std::max(EngineSettings().most_unsynced_bytes, settings.cache_bytes);
}

DaemonOptions Tuning::Stored(const DataDirectory& data) try {
  DaemonOptions options{data};
  options.settings.mode = Mode::kCheckpoint;
  std::vector<std::string> words = setup::StoredTuning({data});
  std::reverse(words.begin(), words.end());  // As CLI11 wants them.
  Tuning stored;
  CLI::App app;
  stored.AddTo(app);
  app.parse(words);
  stored.ApplyTo(options);
  return options;
} catch (const std::runtime_error& error) {
  throw Problem(fmt::format("cannot use {}", ShellWord(setup::TuningFile({data}))),
                fmt::format("{}.", error.what()), "Mend that file, or delete it.");
}

std::vector<std::string> Tuning::WordsFor(const DaemonOptions& options) {
  const DaemonOptions defaults;
  std::vector<std::string> words;
  if (options.settings.mode == Mode::kStrict) words.emplace_back("--mode=strict");
  for (const Knob& knob : kKnobs) {
    if (knob.get(options) != knob.get(defaults))
      words.push_back(fmt::format("{}={}", knob.name, knob.get(options)));
  }
  return words;
}

}  // namespace clogfs
