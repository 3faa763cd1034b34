// Clusters that clogfs has never seen, and the evidence that their administrators have.

#pragma once

#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {

class Rescuing : public Audit {
 protected:
  Path XactSegment() const { return Xact() / "0000"; }

  void Sql(const std::string& statements) { cluster().Connect().Query(statements); }

  // Starts the server for one question, and stops it.
  std::string Answer(const std::string& query) {
    cluster().Start();
    std::string value = cluster().Connect().Value(query);
    cluster().Stop();
    return value;
  }

  // Segments go to the folder that is returned, compressed if `gzip`.
  Path Archive(const std::string& name, bool gzip = false) {
    const Path folder = scratch_ / name;
    rig::MakeClusterFolder(folder);
    cluster().Configure(
        {{"archive_mode", "on"},
         {"archive_command", gzip ? fmt::format("gzip -1 < %p > '{}/%f.gz'", folder.native())
                                  : fmt::format("cp %p '{}/%f'", folder.native())}});
    return folder;
  }

  // Ends the present segment, and returns its name.
  std::string SwitchWal() {
    Sql("select txid_current()");
    return cluster().Connect().Value(version() < kPostgres10
                                         ? "select pg_xlogfile_name(pg_switch_xlog())"
                                         : "select pg_walfile_name(pg_switch_wal())");
  }

  // Stops the server, and leaves it only the segment of its last checkpoint, which has no other.
  void StopAndDropOldWal() {
    const std::string last_old = SwitchWal();
    cluster().Stop();
    for (const std::string& name : NamesIn(cluster().WalFolder())) {
      if (name.size() == 24 && name <= last_old) remove(cluster().WalFolder() / name);
    }
  }

  // What a repair would or did change, and the evidence, each as one list.
  static Names Actions(const json& report) {
    Names actions;
    for (const json& step : report.at("steps")) {
      actions.push_back(step.value("action", "") + " " + step.value("file", ""));
    }
    return actions;
  }

  static json SourceIn(const json& report, const std::string& name) {
    for (const json& source : report.at("evidence")) {
      if (source.at("source") == name) return source;
    }
    ADD_FAILURE() << "no source is named " << name << ": " << report;
    return json::object();
  }

  static json RelationIn(const json& report, const std::string& name) {
    for (const json& relation : report.at("relations")) {
      if (relation.at("name") == name) return relation;
    }
    return {{"rows", 0}};
  }

  Listing Slrus() const {
    Listing all;
    for (const Slru slru : SlrusOf(version())) {
      for (const auto& [name, digest] : ListTree(Folder(slru)))
        all[SlruPath(slru, version()) + "/" + name] = digest;
    }
    return all;
  }

  void RemoveSlrus() const {
    for (const Slru slru : SlrusOf(version())) remove(data() / FirstFile(slru));
  }
};

// For what does not depend on the version.
class RescuingOnce : public Rescuing {};

}  // namespace clogfs::test
