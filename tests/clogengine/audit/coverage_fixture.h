// What the commands may claim: the ways to hide things from them, and to read what they answer.

#pragma once

#include "tests/clogengine/audit/rescue_fixture.h"

namespace clogfs::test {

// Null if there is nothing at that JSON pointer.
inline json At(const json& report, const std::string& pointer) {
  const json::json_pointer place(pointer);
  return report.contains(place) ? report.at(place) : json();
}

// Empty if there is no string there.
inline std::string TextAt(const json& report, const std::string& pointer) {
  const json value = At(report, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

// Null if the report does not list that table.
inline json TableIn(const json& report, const std::string& name) {
  for (const json& relation : At(report, "/relations")) {
    if (At(relation, "/name") == name) return relation;
  }
  return {};
}

// `what` is a severity and a kind, such as "error missing". The file or the message has `words`.
inline testing::AssertionResult Finds(const json& report, const std::string& what,
                                      const std::string& words = "") {
  for (const json& one : At(report, "/findings")) {
    if (TextAt(one, "/severity") + " " + TextAt(one, "/kind") == what &&
        Mentions(TextAt(one, "/file") + " " + TextAt(one, "/message"), words)) {
      return testing::AssertionSuccess() << "found " << one;
    }
  }
  return testing::AssertionFailure()
         << "no " << what << " with \"" << words << "\" in " << At(report, "/findings");
}

inline testing::AssertionResult AdmitsNotChecking(const json& report, const std::string& words) {
  const json coverage = At(report, "/coverage");
  return testing::AssertionResult(At(coverage, "/complete") == false &&
                                  Mentions(At(coverage, "/not_checked").dump(), words))
         << "looked for \"" << words << "\" in the coverage " << coverage;
}

class Covering : public Rescuing {
 protected:
  enum class Bits { kCommitted = 1, kAborted = 2 };

  static constexpr const char* kInsert100 = "insert into t select generate_series(1, 100)";
  static constexpr const char* kCountRows = "select count(*) from t";

  // As Ask, but a command that prints no JSON gives an empty object.
  json Report(Names arguments, int exit_code, const Path& folder = {}) const {
    arguments.insert(arguments.end(), {"--format", "json"});
    const Outcome outcome = Expect(arguments, exit_code, folder);
    const json report = json::parse(outcome.out, nullptr, false);
    return report.is_object() ? report : json::object();
  }

  // All that the command prints for a person.
  std::string Told(const Names& arguments, int exit_code, const Path& folder = {}) const {
    const Outcome outcome = Expect(arguments, exit_code, folder);
    return outcome.out + outcome.err;
  }

  void ExpectNoAlarm(const char* when, const Path& folder = {}) const {
    SCOPED_TRACE(when);
    EXPECT_EQ(At(Report({"check", "--deep"}, 0, folder), "/errors"), 0);
    EXPECT_EQ(At(Report({"impact"}, 0, folder), "/rows"), 0);
  }

  std::string Value(const std::string& query) { return cluster().Connect().Value(query); }

  // What the server says to a statement. Empty if it succeeds.
  std::string ErrorOf(const std::string& statement) {
    rig::Connection session = cluster().Connect();
    try {
      session.Query(statement);
      return "";
    } catch (const rig::SqlError& error) {
      return error.what();
    }
  }

  // From the data directory. The server must be running.
  std::string FileOf(const std::string& table) {
    return Value(fmt::format("select pg_relation_filepath('{}')", table));
  }

  // Starts the server, and leaves no row that needs an entry. Returns the file of the table "t".
  std::string StartWithAnEmptyTable(const std::string& options = "") {
    if (!cluster().Running()) cluster().Start();
    Sql("create table t (n int) " + options);
    Freeze({"template1", "postgres"});
    return FileOf("t");
  }

  // Nothing reads them, so they have no hints. Returns their XID.
  std::string Commit100Rows() { return Value(std::string(kInsert100) + " returning xmin"); }

  // Makes the tablespace "s", and returns its folder. The server must be running.
  Path MakeTablespace() {
    const Path folder = scratch_ / "tablespace";
    rig::MakeClusterFolder(folder);
    Sql(fmt::format("create tablespace s location '{}'", folder.native()));
    return folder;
  }

  // For an XID of the first segment.
  void SetBits(const std::string& xid, Bits bits) const {
    const uint64_t number = std::stoull(xid);
    const uint64_t shift = number % 4 * 2;
    const int others = ReadFile(XactSegment()).at(number / 4) & ~(3 << shift);
    WriteAt(XactSegment(), number / 4,
            Bytes(1, static_cast<char>(others | static_cast<int>(bits) << shift)));
  }

  // Has the running server commit rows of "t" and then hint them as aborted. Leaves it stopped,
  // with the right pg_xact.
  void Misjudge(int rows) {
    const std::string xid =
        Value(fmt::format("with new as (insert into t select generate_series(1, {})) "
                          "select txid_current()",
                          rows));
    cluster().Stop();
    SetBits(xid, Bits::kAborted);
    EXPECT_EQ(Answer(kCountRows), "0");
    SetBits(xid, Bits::kCommitted);
  }

  // So that a test may edit rows. The server must be stopped.
  void DisableDataChecksums() {
    if (version() < kPostgres18) return;
    rig::RunOrThrow(cluster().Tool("pg_checksums", {"--disable", "-N", data()}));
  }

 private:
  Outcome Expect(const Names& arguments, int exit_code, const Path& folder) const {
    Outcome outcome = ClogfsOn(folder.empty() ? data() : folder, arguments);
    EXPECT_EQ(outcome.exit_code, exit_code) << testing::PrintToString(arguments) << "\n"
                                            << outcome.out << outcome.err;
    return outcome;
  }
};

// For what does not depend on the version.
#define CLOGFS_ON_ONE_VERSION(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(TestBindirs().front()), VersionFixture::NameOf)

}  // namespace clogfs::test
