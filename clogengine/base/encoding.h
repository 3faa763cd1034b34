// Fixed-width integers and checksums, as clogfs and PostgreSQL store them.

#pragma once

#include <bit>
#include <cstring>
#include <stdexcept>

#include "iosched/bytes.h"

namespace clogfs {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8,
              "clogfs knows PostgreSQL's files only as 64-bit little-endian machines write them");

// Stored bytes that do not have the form they should.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// `so_far` continues the CRC of earlier bytes.
uint32_t Crc32c(ByteView data, uint32_t so_far = 0);

template <typename Integer>
void Put(Bytes& out, Integer value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Reads from the front of some bytes. Throws Malformed rather than run off their end.
class Decoder {
 public:
  explicit Decoder(ByteView input) : rest_(input) {}

  ByteView Take(size_t size) {
    if (size > rest_.size()) EndTooEarly();
    const ByteView taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename Integer>
  Integer Get() {
    Integer value{};
    std::memcpy(&value, Take(sizeof value).data(), sizeof value);
    return value;
  }

  bool Done() const { return rest_.empty(); }

 private:
  [[noreturn]] static void EndTooEarly();

  ByteView rest_;
};

template <typename Integer>
[[gnu::always_inline]] inline Integer GetAt(ByteView data, size_t offset) {
  Decoder decoder(data);
  decoder.Take(offset);
  return decoder.Get<Integer>();
}

}  // namespace clogfs
