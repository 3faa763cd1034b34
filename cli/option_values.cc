#include "cli/option_values.h"

#include <strings.h>

#include <charconv>
#include <sstream>

#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

constexpr size_t kHelpColumns = 70;

std::string LongName(const Option& option) {
  return option.names.substr(option.names.rfind(',') + 1);
}

Problem Invalid(const Option& option, const std::string& word, const std::string& wanted) {
  return Problem("invalid value \"" + word + "\" for " + LongName(option),
                 "It must be " + wanted + ".", "", Problem::Kind::kUsage);
}

std::string Limits(const Option::Number& number) {
  return std::to_string(number.least) + " to " + std::to_string(number.most);
}

// Always decimal. The option parser would take 010 for eight.
uint64_t NumberFrom(const Option& option, const Option::Number& number, const std::string& word) {
  uint64_t value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error == std::errc() && stop == end && value >= number.least && value <= number.most) {
    return value;
  }
  throw Invalid(option, word, "a whole number from " + Limits(number) + ", with no unit");
}

std::string ChoiceFrom(const Option& option, const Option::Choice& choice,
                       const std::string& word) {
  std::string all;
  for (const std::string& allowed : choice.allowed) {
    if (strcasecmp(allowed.c_str(), word.c_str()) == 0) return allowed;
    if (!all.empty()) all += allowed == choice.allowed.back() ? " or " : ", ";
    all += allowed;
  }
  throw Invalid(option, word, all);
}

}  // namespace

void StoreValue(const Option& option, const std::vector<std::string>& words) {
  if (auto* const* list = std::get_if<std::vector<std::string>*>(&option.target)) {
    **list = words;
  } else if (words.size() > 1) {
    throw Problem(LongName(option) + " was given more than once", "", "", Problem::Kind::kUsage);
  } else if (const auto* choice = std::get_if<Option::Choice>(&option.target)) {
    *choice->value = ChoiceFrom(option, *choice, words.at(0));
  } else if (const auto* number = std::get_if<Option::Number>(&option.target)) {
    *number->value = NumberFrom(option, *number, words.at(0));
  } else {
    *std::get<std::string*>(option.target) = words.at(0);
  }
}

std::string HelpOf(const Option& option) {
  const auto* number = std::get_if<Option::Number>(&option.target);
  std::istringstream words(option.help + (number != nullptr ? ". From " + Limits(*number) : ""));
  std::string text;
  for (std::string word; words >> word; text += word) {
    const size_t column = text.size() - (text.rfind('\n') + 1);
    if (column > 0) text += column + word.size() < kHelpColumns ? ' ' : '\n';
  }
  return text;
}

}  // namespace clogfs
