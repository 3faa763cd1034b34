#include "clogengine/pg/page_order.h"

#include <algorithm>
#include <array>
#include <bit>

namespace clogfs {
namespace {

using Value = Difference::Value;

// A group has four lock modes of a byte each, and then four XIDs.
constexpr uint32_t kMemberGroupBytes = 20;

// The place that holds a bit, with its entry counted from the start of the page.
Difference PlaceAt(Slru slru, uint32_t bit) {
  if (!IsMembers(slru)) {
    const uint32_t bits = 8 * kPageBytes / EntriesPerPage(slru);
    return {bit / bits, bit - bit % bits, bits};
  }
  const uint32_t first = bit / 8 / kMemberGroupBytes * 4;
  const uint32_t byte = bit / 8 % kMemberGroupBytes;
  if (byte < 4) return {first + byte, bit - bit % 8, 8};
  return {first + byte / 4 - 1, bit - bit % 32, 32};
}

unsigned ByteAt(ByteView image, size_t at) {
  return at < image.size() ? static_cast<unsigned char>(image[at]) : 0;
}

Value ValueAt(const Difference& place, ByteView image) {
  if (place.bits == 2) {
    const unsigned status = ByteAt(image, place.bit / 8) >> place.bit % 8 & 3;
    return status == 1 ? Value::kCommitted : status == 2 ? Value::kFilled : Value::kOpen;
  }
  for (uint32_t bit = place.bit; bit < place.bit + place.bits; bit += 8) {
    if (ByteAt(image, bit / 8) != 0) return Value::kFilled;
  }
  return Value::kOpen;
}

}  // namespace

std::vector<Difference> Differences(PageId page, ByteView one, ByteView other) {
  const WideEntry first = EntriesOf(page.segment, page.page).first;
  std::vector<Difference> differences;
  for (uint32_t bit = 0; bit < 8 * std::max(one.size(), other.size());) {
    const unsigned unlike = (ByteAt(one, bit / 8) ^ ByteAt(other, bit / 8)) >> bit % 8;
    if (unlike == 0) {
      bit += 8 - bit % 8;
      continue;
    }
    Difference place = PlaceAt(page.segment.slru, bit + std::countr_zero(unlike));
    place.entry += first;
    place.one = ValueAt(place, one);
    place.other = ValueAt(place, other);
    differences.push_back(place);
    bit = place.bit + place.bits;
  }
  return differences;
}

uint64_t EndedAmong(ByteView page, uint32_t index) {
  std::array<uint64_t, 2> words{};
  page.substr(std::min<size_t>(index / 4, page.size()))
      .copy(reinterpret_cast<char*>(words.data()), sizeof words);
  for (uint64_t& word : words) {
    // One bit of each pair is set. Those then move together.
    word = (word ^ word >> 1) & 0x5555555555555555;
    word = (word | word >> 1) & 0x3333333333333333;
    word = (word | word >> 2) & 0x0F0F0F0F0F0F0F0F;
    word = (word | word >> 4) & 0x00FF00FF00FF00FF;
    word = (word | word >> 8) & 0x0000FFFF0000FFFF;
    word = (word | word >> 16) & 0x00000000FFFFFFFF;
  }
  return words[0] | words[1] << 32;
}

void TakePlace(const Difference& place, ByteView source, Bytes& image) {
  const unsigned mask = place.bits < 8 ? 3U << place.bit % 8 : 0xFF;
  const size_t end = std::min<size_t>(image.size(), (place.bit + place.bits + 7) / 8);
  for (size_t at = place.bit / 8; at < end; ++at) {
    image[at] = static_cast<char>((ByteAt(image, at) & ~mask) | (ByteAt(source, at) & mask));
  }
}

bool CouldFollow(Slru slru, ByteView earlier, ByteView later) {
  return earlier.size() == later.size() &&
         std::ranges::all_of(Differences({{slru}}, earlier, later),
                             [](const Difference& place) { return place.one == Value::kOpen; });
}

bool KnowsMore(Slru slru, ByteView image, ByteView other) {
  return std::ranges::any_of(
      Differences({{slru}}, image.substr(0, other.size()), other.substr(0, image.size())),
      &Difference::OnlyInOther);
}

}  // namespace clogfs
