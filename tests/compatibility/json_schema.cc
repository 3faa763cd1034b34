#include "tests/compatibility/json_schema.h"

#include <gtest/gtest.h>

#include <iomanip>
#include <sstream>

namespace clogfs::test {

JsonSchema::JsonSchema(const std::string& text) {
  std::istringstream lines(text);
  std::string path;
  for (std::string rest; lines >> path && std::getline(lines, rest);) {
    if (path.ends_with('?')) {
      path.pop_back();
      optional_.insert("." + path);
    }
    std::istringstream words(rest);
    for (std::string word; (words >> std::ws).good();) {
      const bool literal = words.peek() == '"';
      words >> std::quoted(word);
      seen_["." + path][literal ? '"' + word + '"' : word] = false;
    }
  }
}

void JsonSchema::Visit(const std::string& path, const nlohmann::json& value) {
  const bool listed = seen_.contains(path);
  if (value.is_array()) {
    const auto next = seen_.lower_bound(path + "[]");
    EXPECT_TRUE(next != seen_.end() && next->first.starts_with(path + "[]"))
        << path << " is not pinned as a list";
    for (const nlohmann::json& element : value) Visit(path + "[]", element);
  } else if (value.is_object() && seen_.contains(path + "{}")) {
    for (const auto& item : value.items()) {
      Note(path + "{}", '"' + item.key() + '"');
      Visit(path + (item.value().is_object() ? "{}" : "{}*"), item.value());
    }
  } else if (value.is_object()) {
    bool has_keys = false;
    for (const auto& [inner, allowed] : seen_) {
      if (!inner.starts_with(path + ".")) continue;
      has_keys = true;
      const std::string rest = inner.substr(path.size() + 1);
      EXPECT_TRUE(optional_.contains(inner) ||
                  value.contains(rest.substr(0, rest.find_first_of(".[{"))))
          << inner << " is missing from " << value;
    }
    EXPECT_TRUE(has_keys) << path << " is not pinned as an object";
    for (const auto& item : value.items()) Visit(path + "." + item.key(), item.value());
  } else if (value.is_number()) {
    Note(path, value.is_number_float() ? "float" : "integer");
  } else {
    const bool matched_on = value.is_string() && listed && !seen_.at(path).contains("string");
    Note(path, matched_on ? value.dump() : value.type_name());
  }
}

void JsonSchema::Note(const std::string& path, const std::string& what) {
  ASSERT_TRUE(seen_.contains(path) && seen_.at(path).contains(what))
      << "not pinned: " << path << " " << what;
  seen_[path][what] = true;
}

void JsonSchema::ExpectAllSeen(const std::string& seen_elsewhere) const {
  for (const auto& [path, allowed] : seen_) {
    if (path.starts_with(seen_elsewhere)) continue;
    for (const auto& [what, seen] : allowed) {
      // Some keys are null only in mishaps that other suites bring about.
      EXPECT_TRUE(seen || what == "null") << "pinned, but never printed: " << path << " " << what;
    }
  }
}

}  // namespace clogfs::test
