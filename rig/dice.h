#pragma once

#include <cstdint>
#include <random>

namespace clogfs::rig {

// Seeded choices.
class Dice {
 public:
  explicit Dice(uint64_t seed) : generator_(seed) {}

  uint64_t Any() { return generator_(); }
  // Both ends included.
  uint64_t Between(uint64_t least, uint64_t most) { return least + Any() % (most - least + 1); }
  bool Percent(uint64_t chance) { return Any() % 100 < chance; }

 private:
  std::mt19937_64 generator_;
};

}  // namespace clogfs::rig
