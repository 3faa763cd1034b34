#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace clogfs {

using Bytes = std::string;
using ByteView = std::string_view;

// An immutable image, shared by everything that may need it again.
using SharedBytes = std::shared_ptr<const Bytes>;

inline SharedBytes Share(Bytes bytes) { return std::make_shared<const Bytes>(std::move(bytes)); }

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;

}  // namespace clogfs
