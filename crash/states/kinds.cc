#include "crash/states/kinds.h"

#include <algorithm>
#include <cctype>

namespace clogfs::crash {
namespace {

constexpr size_t kTellingLetters = 24;

bool IsDigit(unsigned char letter) { return std::isdigit(letter) != 0; }
bool IsHex(unsigned char letter) { return std::isxdigit(letter) != 0; }
bool IsInWord(unsigned char letter) { return std::isalnum(letter) != 0; }

}  // namespace

std::string WithoutNumbers(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::ranges::find_if_not(text, IsInWord));
    const bool is_number = std::ranges::all_of(word, IsHex) && std::ranges::any_of(word, IsDigit);
    for (const char letter : text.substr(0, std::max<size_t>(word.size(), 1))) {
      if (!is_number && !IsDigit(letter)) {
        plain += letter;
      } else if (!plain.ends_with('#')) {
        plain += '#';
      }
      text.remove_prefix(1);
    }
  }
  return plain;
}

uint32_t Kinds::Intern(const std::string& text) {
  return texts_.try_emplace(text, texts_.size()).first->second;
}

uint32_t Kinds::TextOf(const Operation& operation) {
  const Trace& trace = history_.trace();
  if (operation.kind == Operation::kStatement ||
      (operation.kind == Operation::kWrite && operation.node == kMarksNode))
    return Intern(WithoutNumbers(trace.PayloadOf(operation)).substr(0, kTellingLetters));
  if (operation.node == kNoNode) return Intern("");
  const auto [file, is_new] = files_.try_emplace(operation.node);
  // By its last name, since a first one may be random.
  if (is_new) file->second = Intern(WithoutNumbers(history_.PathOf(operation.node, kNever)));
  return file->second;
}

KindId Kinds::Of(const Operation& operation) {
  return kinds_.try_emplace({TextOf(operation), operation.kind, operation.actor}, kinds_.size())
      .first->second;
}

KindId Kinds::Of(const Loss& loss) {
  const auto [known, is_new] = losses_.try_emplace(loss.from);
  if (is_new) known->second = Of(history_.trace().At(loss.from));
  return known->second;
}

}  // namespace clogfs::crash
