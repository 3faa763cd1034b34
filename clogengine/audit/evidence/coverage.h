// What a long read of the WAL or of the tables tells its caller, besides what it finds.

#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace clogfs {

// `total` is 0 if it is not known. May be null.
using Meter = std::function<void(std::string_view what, uint64_t bytes, uint64_t total)>;

// A file, or a part of one, that was not trusted.
struct PassedOver {
  std::string file;
  std::string message;

  bool operator==(const PassedOver&) const = default;
};

// The first few of them, each once.
struct PassedOverList {
  static constexpr size_t kMostNamed = 50;

  void Add(PassedOver one) {
    if (std::ranges::count(named, one) > 0) return;
    if (named.size() < kMostNamed) return named.push_back(std::move(one));
    ++more;
  }

  std::vector<PassedOver> named;
  uint64_t more = 0;
};

}  // namespace clogfs
