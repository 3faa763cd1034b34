// repair on real clusters, on each version.

#include "clogengine/pg/entries.h"
#include "clogengine/pg/page_order.h"
#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

TEST_P(Audit, ADeletedCutOrFlippedSegmentIsNamedAndComesBackByMountOrRepair) {
  FastForward(2 * kXidsPerPage + 100);
  const Workload workload = Protect();
  const Path file = Xact() / "0000";
  const Bytes good = ReadFile(file);
  EXPECT_EQ(Findings(0), Names{});

  struct Damage {
    const char* kind;
    std::function<void()> inflict;
    Xid first;
    Xid last;
  };
  const std::vector<Damage> damages = {
      {"missing", [&] { remove(file); }, 0, kXidsPerSegment - 1},
      {"short", [&] { resize_file(file, kPageBytes); }, kXidsPerPage, 3 * kXidsPerPage - 1},
      {"checksum", [&] { FlipBit(file, 2 * kPageBytes + 30); }, 2 * kXidsPerPage,
       3 * kXidsPerPage - 1}};
  for (const Damage& damage : damages) {
    SCOPED_TRACE(damage.kind);
    damage.inflict();
    const std::string before = Fingerprint();
    EXPECT_EQ(Findings(1), Names{damage.kind + (" " + XactFile("0000"))});
    EXPECT_TRUE(
        Mentions(Clogfs({"check"}).out, fmt::format("(XIDs {} to {})", damage.first, damage.last)));
    EXPECT_EQ(Ask({"explain", std::to_string(2 * kXidsPerPage + 100)}, 1).at("bits"), json());
    EXPECT_EQ(Ask({"repair"}, 0).at("steps").at(0).at("freshness"), "certain");
    EXPECT_EQ(Fingerprint(), before) << "looking changed something";

    EXPECT_EQ(Ask({"repair", "--apply"}, 0).at("voids_state"), false);
    EXPECT_TRUE(ReadFile(file) == good);
    damage.inflict();
    const VisibleMount mount(data());
    EXPECT_TRUE(ReadFile(file) == good);
  }
  EXPECT_EQ(Findings(0), Names{});
  cluster().Start();
  workload.Verify(cluster());
}

TEST_P(Audit, ATruncatedSegmentIsNoDamageAndComesBackFromTheTrashOnRequest) {
  FastForward(kXidsPerSegment - 1000);
  std::optional<VisibleMount> mount(data());
  cluster().Start();
  const std::string xid = cluster().Connect().Value("select txid_current()");
  Burn(2000);
  cluster().Connect().Query("checkpoint");
  const Bytes truncated = ReadFile(Xact() / "0000");
  Freeze();
  ASSERT_EQ(NamesIn(Xact()), Names{"0001"});
  EXPECT_EQ(Findings(0), (Names{"truncated " + XactFile("0000"), "truncated pg_commit_ts/0027"}));
  EXPECT_EQ(Explain(xid).at("status"), "too old");
  EXPECT_EQ(Ask({"repair", "--xid", xid}, 0).at("steps").size(), 1U);
  cluster().Stop();
  mount.reset();

  EXPECT_EQ(Findings(0), Names{});
  EXPECT_TRUE(Mentions(Clogfs({"explain", xid}).out, "older than the oldest XID kept"));
  EXPECT_EQ(Ask({"repair"}, 0).at("steps").size(), 0U);
  const json by_name = Ask({"repair", "--segment", Folder(Slru::kCommitTs) / "0027"}, 0);
  EXPECT_EQ(by_name.at("steps").at(0).at("file"), "pg_commit_ts/0027");
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--segment", XactFile("00ab")}).out, "not in use yet"));
  EXPECT_EQ(Clogfs({"repair", "--segment", "0000"}).exit_code, 2);
  const Outcome repair = Clogfs({"repair", "--xid", xid, "--apply"});
  EXPECT_TRUE(Mentions(repair.out, ".trash/"));
  EXPECT_TRUE(Mentions(repair.out, "may be out of date"));
  EXPECT_EQ(Explain(xid).at("bits"), 1);
  mount.emplace(data());
  EXPECT_TRUE(BecomesProtected(*mount));
  EXPECT_TRUE(ReadFile(Xact() / "0000") == truncated);

  mount.reset();
  Ask({"repair", "--undo", "--apply"}, 0);
  mount.emplace(data());
  EXPECT_EQ(NamesIn(Xact()), Names{"0001"}) << "the mount healed the undo away";
}

TEST_P(Audit, MultixactsAndTheirMembersAreFollowedAcrossAWraparound) {
  Plant(PageHolding(Offsets(), 0xFFFFFFFF).segment, Bytes(kSegmentBytes, '\0'));
  Plant({Members(), 0x14078}, Bytes(6 * kPageBytes, '\0'));
  ResetWal({"-m", "4294967292,4294967292", "-O", "4294967290"});
  const Workload workload = Protect();
  EXPECT_EQ(Findings(0), Names{});
  const Path unprotected = scratch_ / "unprotected";
  rig::RunOrThrow({{"cp", "-a", data(), unprotected}});
  remove_all(unprotected / State().lexically_relative(data()));
  Names missing = {"missing " + FirstFile(Offsets()),
                   "missing " + PathOf({Members(), 0x14078}, version())};
  if (version() < kPostgres19) missing.push_back("missing " + FirstFile(Members()));
  for (const Path& folder : {unprotected, data()}) {
    for (const std::string& finding : missing)
      remove(folder / finding.substr(finding.find(' ') + 1));
    EXPECT_EQ(Findings(1, folder), missing);
  }
  Ask({"repair", "--apply"}, 0);
  cluster().Start();
  workload.Verify(cluster());
}

TEST_P(Audit, AnOldCatalogIsOfferedButOneKnownToLackStatusesNeedsConsent) {
  Protect();
  const Bytes recorded = ReadFile(Xact() / "0000");
  cluster().Start();
  Burn(10);
  cluster().Stop();
  remove(Xact() / "0000");
  VisibleMount(data(), {"--allow-damage"}).Unmount();
  const auto without_wal = [&](const auto& action) {
    rename(cluster().WalFolder(), scratch_ / "wal");
    rig::MakeClusterFolder(cluster().WalFolder());
    action();
    remove_all(cluster().WalFolder());
    rename(scratch_ / "wal", cluster().WalFolder());
  };
  EXPECT_EQ(Ask({"repair"}, 0).at("steps").at(0).at("freshness"), "proven");
  without_wal([&] {
    const Outcome refused = Clogfs({"repair", "--apply"});
    EXPECT_EQ(refused.exit_code, 1);
    EXPECT_TRUE(Mentions(refused.out, "is out of date"));
    EXPECT_FALSE(exists(Xact() / "0000"));
    const json steps = Ask({"repair", "--apply", "--allow-stale"}, 1).at("steps");  // For the WAL.
    EXPECT_TRUE(Mentions(steps.dump(), "replaced.catalog"));
  });
  EXPECT_TRUE(CouldFollow(Slru::kXact, recorded, ReadFile(Xact() / "0000")));

  cluster().Start();
  Burn(10);
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).err, "A server is running"));
  cluster().Stop();
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).out, "has changed since"));
  EXPECT_TRUE(exists(Xact() / "0000"));
}

TEST_P(Audit, AnOldCopyDoesNotAbortATransactionThatWasOpenWhenItWasSaved) {
  VisibleMount mount(data());
  cluster().Start();
  {
    rig::Connection session = cluster().Connect();
    session.Query("create table late (n int)");
    session.Query("begin; insert into late values (1)");
    cluster().Connect().Query("checkpoint");
    EXPECT_TRUE(BecomesProtected(mount));
    mount.Unmount();
    session.Query("commit");
  }
  ForgetOldWal();
  cluster().Stop();
  const Path file = Xact() / "0000";
  const Bytes good = ReadFile(file);

  for (const bool is_deleted : {true, false}) {
    SCOPED_TRACE(is_deleted);
    is_deleted ? (void)remove(file) : WriteFile(file, Bytes(good.size(), '\0'));
    const std::string before = Fingerprint();
    const Outcome refused = Clogfs({"repair", "--apply"});
    EXPECT_EQ(refused.exit_code, 1) << refused.out;
    EXPECT_TRUE(Mentions(refused.out, "rows depend on 1 unknown XID"));
    EXPECT_TRUE(Mentions(refused.out, "\"late\""));
    EXPECT_TRUE(Mentions(refused.out, "--allow-stale"));
    EXPECT_EQ(Fingerprint(), before);
    EXPECT_EQ(Ask({"repair", "--allow-stale"}, 0).at("steps").at(0).at("action"), "restore");
    Ask({"repair", "--unknown", "committed", "--apply"}, 0);
    EXPECT_TRUE(ReadFile(file) == good);
  }
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Value("select count(*) from late"), "1");
}

TEST_P(AuditAtRest, AnAcceptedEditAndAnUndoneRepairBothSurviveAMount) {
  const Path file = Xact() / "0000";
  for (const bool accept : {true, false}) {
    FlipBit(file, accept ? 100 : 101);
    const Bytes edited = ReadFile(file);
    if (!accept) Ask({"repair", "--apply"}, 0);
    const char* option = accept ? "--accept" : "--undo";
    const std::string before = Fingerprint();
    EXPECT_EQ(Ask({"repair", option}, 0).at("applied"), false);
    EXPECT_EQ(Fingerprint(), before);
    EXPECT_EQ(Ask({"repair", option, "--apply"}, 0).at("steps").size(), 1U);
    const VisibleMount mount(data());
    EXPECT_TRUE(BecomesProtected(mount));
    EXPECT_TRUE(ReadFile(file) == edited) << option;
  }
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).err, "no repair to undo"));
  EXPECT_EQ(Clogfs({"repair", "--undo", "--accept"}).exit_code, 2);
  EXPECT_EQ(
      rig::Run({{rig::ClogfsBinary(), "repair"}, {}, {"PGDATA=" + data().native()}}).exit_code, 2);
}

}  // namespace
}  // namespace clogfs::test
