#include "crash/report/report.h"

#include <fmt/format.h>

#include <pugixml.hpp>
#include <sstream>

#include "clogengine/pg/data_directory.h"
#include "fusefs/report/one_line.h"

namespace clogfs::crash {
namespace {

constexpr size_t kMostLossesShown = 10;

std::string Count(uint64_t number, const char* thing) {
  return fmt::format("{} {}{}", number, thing, number == 1 ? "" : "s");
}

// Nothing that a file or a program says can pass for a line of the report, or upset a terminal.
std::string Indented(const std::string& text) {
  std::string indented;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) indented += "    " + OneLine(line) + "\n";
  return indented;
}

std::string Headline(const Account& account) {
  if (account.lost.empty()) return "a kill alone shows it, " + OneLine(account.when);
  return OneLine(account.lost.front().text);
}

// XML can hold neither control characters nor bytes that are not UTF-8.
std::string ForXml(const std::string& text) { return Json::parse(JsonText(text)); }

Json FaultJson(const History& history, const Fault& fault) {
  const Account account = AccountOf(history, fault.state);
  Json lost = Json::array();
  for (const auto& [file, what, process, operations, text] : account.lost) {
    lost.push_back({{"file", file},
                    {"what", what},
                    {"process", process},
                    {"operations", operations},
                    {"text", text}});
  }
  return {{"state", fault.number},
          {"states", fault.states},
          {"when", account.when},
          {"last_operation", account.last_operation},
          {"kill_alone", account.lost.empty()},
          {"lost", lost},
          {"smallest", fault.is_smallest},
          {"recurs", fault.recurs},
          {"source", fault.failure.source},
          {"said", fault.failure.said}};
}

class JunitSuite {
 public:
  explicit JunitSuite(const Heading& heading) : name_(ForXml(OneLine(heading.name))) {
    suite_.append_attribute("name") = name_.c_str();
    for (const char* count : {"tests", "failures", "errors", "skipped"})
      suite_.append_attribute(count) = 0;
  }

  pugi::xml_node& node() { return suite_; }

  pugi::xml_node AddCase(const std::string& name) {
    CountIn("tests");
    pugi::xml_node one = suite_.append_child("testcase");
    one.append_attribute("classname") = name_.c_str();
    one.append_attribute("name") = name.c_str();
    return one;
  }

  // `outcome` is the element's name, and `count` the attribute that counts those.
  void AddCase(const std::string& name, const char* outcome, const char* count,
               const std::string& message, const std::string& text) {
    CountIn(count);
    pugi::xml_node node = AddCase(name).append_child(outcome);
    node.append_attribute("message") = ForXml(message).c_str();
    node.text() = ForXml(text).c_str();
  }

  std::string Text() const {
    std::ostringstream text;
    document_.save(text, "  ");
    return text.str();
  }

 private:
  void CountIn(const char* count) {
    suite_.attribute(count) = suite_.attribute(count).as_uint() + 1;
  }

  const std::string name_;
  pugi::xml_document document_;
  pugi::xml_node suite_ = document_.append_child("testsuites").append_child("testsuite");
};

}  // namespace

std::string TextOf(const Account& account) {
  std::string text = fmt::format("  The power went {}.\n", OneLine(account.when));
  if (!account.last_operation.empty())
    text += fmt::format("  Just before, {}.\n", OneLine(account.last_operation));
  if (account.lost.empty()) return text + "  Nothing was lost: a kill alone leaves this state.\n";
  for (size_t i = 0; i < std::min(account.lost.size(), kMostLossesShown); ++i)
    text += fmt::format("  Lost: {}.\n", OneLine(account.lost[i].text));
  if (account.lost.size() <= kMostLossesShown) return text;
  return text + fmt::format("  Lost: {} more.\n", account.lost.size() - kMostLossesShown);
}

std::string TextOf(const Heading& heading, const History& history, const Fault& fault) {
  const std::string& source = fault.failure.source;
  std::string text =
      fmt::format("{} in state {}:\n{}",
                  fault.is_allowed ? "An allowed fault, which does not count," : "A fault",
                  fault.number, TextOf(AccountOf(history, fault.state)));
  if (!fault.is_smallest) text += "  There was no time to find the fewest losses that show it.\n";
  text += source == "data" ? "  After recovery:\n" : fmt::format("  The {} said:\n", source);
  text += Indented(fault.failure.said);
  if (!fault.recurs) text += "  It passed when it was tried again, so the check may be unsteady.\n";
  if (heading.kept.empty()) return text;
  return text + fmt::format("  To look: clogfs-crash replay {} --state {}\n",
                            OneLine(ShellWord(heading.kept)), fault.number);
}

std::string SummaryOf(const Report& report) {
  const auto& [heading, history, findings] = report;
  const Manifest& manifest = history.trace().manifest();
  const size_t faults = findings.FaultsThatCount();
  std::string text;
  for (const std::string& warning : manifest.warnings)
    text += "Warning: " + OneLine(warning) + "\n";
  text += fmt::format("{}{} in {} of {}, in {:.1f} s (model {}, seed {}).\n",
                      faults == 0 ? "No fault" : Count(faults, "fault"),
                      faults < findings.faults.size() ? " that counts" : "",
                      Count(findings.states, "crash state"),
                      Count(manifest.end - manifest.start, "operation"), findings.took.count(),
                      heading.model, heading.seed);
  if (manifest.end == manifest.start) {
    text += "The workload changed nothing in $CRASH_DIR.\n";
  } else if (findings.has_tried_all) {
    text += "No other state was to be found.\n";
  } else {
    text += fmt::format(
        "The power was cut at {} of {} kinds of operation. There are more states: raise --seconds "
        "or --states.\n",
        findings.kinds_of_point_tried, findings.kinds_of_point);
  }
  if (faults == 0 || !heading.kept.empty()) return text;
  return text + "Add --keep DIR, and \"clogfs-crash replay\" can open a shell in any state.\n";
}

std::string JsonOf(const Report& report) {
  const auto& [heading, history, findings] = report;
  const Manifest& manifest = history.trace().manifest();
  Json json = {{"states", findings.states},
               {"tried_all", findings.has_tried_all},
               {"kinds", findings.kinds_of_point},
               {"kinds_tried", findings.kinds_of_point_tried},
               {"operations", manifest.end - manifest.start},
               {"seconds", findings.took.count()},
               {"model", heading.model},
               {"seed", heading.seed},
               {"trace", heading.kept.empty() ? Json() : Json(heading.kept)},
               {"warnings", manifest.warnings},
               {"faults", Json::array()},
               {"allowed", Json::array()}};
  for (const Fault& fault : findings.faults)
    json[fault.is_allowed ? "allowed" : "faults"].push_back(FaultJson(history, fault));
  return JsonText(json, 2) + "\n";
}

std::string JunitOf(const Report& report) {
  const auto& [heading, history, findings] = report;
  JunitSuite suite(heading);
  suite.node().append_attribute("time") = fmt::format("{:.3f}", findings.took.count()).c_str();
  if (findings.FaultsThatCount() == 0) suite.AddCase("crash states");
  for (const Fault& fault : findings.faults) {
    suite.AddCase(fmt::format("state {}", fault.number), fault.is_allowed ? "skipped" : "failure",
                  fault.is_allowed ? "skipped" : "failures",
                  Headline(AccountOf(history, fault.state)), TextOf(heading, history, fault));
  }
  suite.node().append_child("system-out").text() = ForXml(SummaryOf(report)).c_str();
  return suite.Text();
}

std::string JsonOf(const Problem& problem) {
  return JsonText(
             {{"error", problem.what()}, {"detail", problem.detail()}, {"hint", problem.hint()}},
             2) +
         "\n";
}

std::string JunitOf(const Heading& heading, const Problem& problem) {
  JunitSuite suite(heading);
  suite.AddCase("no crash", "error", "errors", OneLine(problem.what()),
                Indented(problem.detail() + "\n" + problem.hint()));
  return suite.Text();
}

}  // namespace clogfs::crash
