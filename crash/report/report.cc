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

std::string TextOf(const Report& report, const Fault& fault) {
  const std::string& source = fault.failure.source;
  std::string text = TextOf(AccountOf(report.history, fault.state));
  if (!fault.is_smallest) text += "  There was no time to find the fewest losses that show it.\n";
  text += source == "data" ? "  After recovery:\n" : fmt::format("  The {} said:\n", source);
  text += Indented(fault.failure.said);
  if (!fault.recurs) text += "  It passed when it was tried again, so the check may be unsteady.\n";
  if (report.kept.empty()) return text;
  return text + fmt::format("  To look: clogfs-crash replay {} --state {}\n",
                            OneLine(ShellWord(report.kept)), fault.number);
}

std::string Summary(const Report& report) {
  const Findings& findings = report.findings;
  const Manifest& manifest = report.history.trace().manifest();
  std::string text = fmt::format(
      "{} in {} of {}, in {:.1f} s (model {}, seed {}).\n",
      findings.faults.empty() ? "No fault" : Count(findings.faults.size(), "fault"),
      Count(findings.states, "crash state"), Count(manifest.end - manifest.start, "operation"),
      findings.took.count(), report.model, report.seed);
  if (manifest.end == manifest.start) return text + "The workload changed nothing in $CRASH_DIR.\n";
  if (findings.has_tried_all) return text + "No other state was to be found.\n";
  return text +
         fmt::format("They cover {} of {} kinds of moment. --seconds or --states tries more.\n",
                     findings.kinds_of_point_tried, findings.kinds_of_point);
}

// XML can hold neither control characters nor bytes that are not UTF-8.
std::string ForXml(const std::string& text) { return Json::parse(JsonText(text)); }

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

std::string TextOf(const Report& report) {
  std::string text;
  for (size_t count = 0; const Fault& fault : report.findings.faults) {
    text += fmt::format("Fault {}, in state {}{}:\n{}\n", ++count, fault.number,
                        fault.states > 1 ? fmt::format(" and {} more", fault.states - 1) : "",
                        TextOf(report, fault));
  }
  text += Summary(report);
  if (report.findings.faults.empty() || !report.kept.empty()) return text;
  return text + "Add --keep DIR, and \"clogfs-crash replay\" can open a shell in any state.\n";
}

std::string JsonOf(const Report& report) {
  const Findings& findings = report.findings;
  Json faults = Json::array();
  for (const Fault& fault : findings.faults) {
    const Account account = AccountOf(report.history, fault.state);
    Json lost = Json::array();
    for (const auto& [file, what, process, operations, text] : account.lost) {
      lost.push_back({{"file", file},
                      {"what", what},
                      {"process", process},
                      {"operations", operations},
                      {"text", text}});
    }
    faults.push_back({{"state", fault.number},
                      {"states", fault.states},
                      {"when", account.when},
                      {"last_operation", account.last_operation},
                      {"kill_alone", account.lost.empty()},
                      {"lost", lost},
                      {"smallest", fault.is_smallest},
                      {"recurs", fault.recurs},
                      {"source", fault.failure.source},
                      {"said", fault.failure.said}});
  }
  const Manifest& manifest = report.history.trace().manifest();
  return JsonText({{"states", findings.states},
                   {"tried_all", findings.has_tried_all},
                   {"moments", findings.kinds_of_point},
                   {"moments_tried", findings.kinds_of_point_tried},
                   {"operations", manifest.end - manifest.start},
                   {"seconds", findings.took.count()},
                   {"model", report.model},
                   {"seed", report.seed},
                   {"trace", report.kept.empty() ? Json() : Json(report.kept)},
                   {"faults", faults}},
                  2) +
         "\n";
}

std::string JunitOf(const Report& report) {
  const std::vector<Fault>& faults = report.findings.faults;
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  suite.append_attribute("name") = "clogfs-crash";
  suite.append_attribute("tests") = std::max<size_t>(faults.size(), 1);
  suite.append_attribute("failures") = faults.size();
  suite.append_attribute("time") = fmt::format("{:.3f}", report.findings.took.count()).c_str();
  const auto add_case = [&](const std::string& name) {
    pugi::xml_node one = suite.append_child("testcase");
    one.append_attribute("classname") = "clogfs-crash";
    one.append_attribute("name") = name.c_str();
    return one;
  };
  if (faults.empty()) add_case("crash states");
  for (const Fault& fault : faults) {
    pugi::xml_node failure =
        add_case(fmt::format("state {}", fault.number)).append_child("failure");
    failure.append_attribute("message") =
        ForXml(Headline(AccountOf(report.history, fault.state))).c_str();
    failure.text() = ForXml(TextOf(report, fault)).c_str();
  }
  suite.append_child("system-out").text() = Summary(report).c_str();
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace clogfs::crash
