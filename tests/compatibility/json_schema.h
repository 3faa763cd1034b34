// Holds a command's JSON to a literal list of keys, in both directions.

#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

namespace clogfs::test {

// Each line of the text is a path, and then what may be there:
//
//   mounted            boolean
//   pid?               integer                a key that may be absent
//   mode               "strict" null          strings that programs match on
//   findings[].file    string                 within each element of a list
//   checks{}           "disk" "load"          the keys of an object whose values are all alike
//   checks{}.hint      string                 within each of those values
//   buckets{}*         integer                each of those values itself
//
// A number with a fraction is a float. Lists and objects need no line unless they may be null.
class JsonSchema {
 public:
  explicit JsonSchema(const std::string& text);

  // Fails the test for each key that is missing, and for each key, type or value that is not
  // listed.
  void Check(const nlohmann::json& output) { Visit("", output); }
  // Fails the test for whatever is listed and no output has had, unless its path begins with
  // `seen_elsewhere`.
  void ExpectAllSeen(const std::string& seen_elsewhere = "-") const;

 private:
  void Visit(const std::string& path, const nlohmann::json& value);
  void Note(const std::string& path, const std::string& what);

  // For each path, what may be there, and whether it has been.
  std::map<std::string, std::map<std::string, bool>> seen_;
  std::set<std::string> optional_;
};

}  // namespace clogfs::test
