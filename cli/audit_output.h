// The output that check, explain, impact and repair have in common.

#pragma once

#include <chrono>
#include <optional>

#include "cli/command_line.h"
#include "cli/progress_line.h"
#include "clogengine/audit/judge/verdicts.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

class FormatOption {
 public:
  void AddTo(CLI::App& app) {
    AddChoice(app, "--format", format_, {"text", "json"}, "The form of the output", "FORMAT");
  }

  void Print(Console console, const Json& json, const std::string& text) const;
  // Ends with what was checked and what was not.
  void Print(Console console, Json json, const std::string& text, const Coverage& coverage,
             PostgresVersion version) const;

 private:
  std::string format_ = "text";
};

// Returns the same in words.
std::string AddCoverage(Json& json, const Coverage& coverage, PostgresVersion version);

// Shows how far a long read has come.
Meter MeterOn(ProgressLine& line);

// Gathers lines of the form "LABEL: MESSAGE". A run with the same hint shares it.
class HintedLines {
 public:
  void Add(std::string_view label, const std::string& message, const std::string& hint);
  std::string Text() const;

 private:
  std::string text_;
  std::string hint_;
};

Json SourceJson(const EvidenceSource& source);
// Such as "pg_wal" in its quotes, or: the restore command.
std::string SourceText(const EvidenceSource& source);

Json RelationsJson(const std::vector<AffectedRelation>& relations, PostgresVersion version);
// A line for the table, and one for its damaged rows, if it has any.
std::string RelationText(std::string_view label, const AffectedRelation& relation,
                         const DataDirectory& data);
Json SkippedJson(const Coverage& coverage);

template <typename Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace clogfs
