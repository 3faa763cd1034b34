#pragma once

#include <cstdint>
#include <iterator>

namespace clogfs::sim {

// SplitMix64. The standard distributions differ between libraries, and a seed must not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return mixed ^ (mixed >> 31);
  }

  uint64_t Below(uint64_t bound) { return Next() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }

  template <typename Choices>
  const auto& Among(const Choices& choices) {
    return choices[Below(std::size(choices))];
  }

 private:
  uint64_t state_;
};

}  // namespace clogfs::sim
