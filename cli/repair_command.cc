#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/evidence_options.h"
#include "cli/program.h"
#include "cli/repair_account.h"
#include "clogengine/audit/repair/repairer.h"
#include "fusefs/client/cluster_view.h"
#include "fusefs/mounts/mount_sites.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr std::string_view kAdoption =
    "The next mount takes all native files as right, and moves the copy to the trash.\n";
// The mounts of "clogfs run" go with the server.
constexpr const char* kStopAndUnmount =
    "Stop the server. Unless \"clogfs run\" started it, run \"clogfs unmount\" too.";

class RepairCommand final : public Command {
 public:
  Description Describe() override {
    return {
        "repair", "Show, and with --apply make, repairs from the copy, the WAL, backups and rows",
        "  clogfs repair -D /var/lib/postgresql/15/main\n"
        "  clogfs repair -D /var/lib/postgresql/15/main --apply\n"
        "  clogfs repair -D /srv/pg/main --from /backups/monday --restore-command 'cp /wal/%f %p'\n"
        "  clogfs repair -D /var/lib/postgresql/15/main --hints --apply\n"
        "  clogfs repair -D /var/lib/postgresql/15/main --xid 48213 --apply\n"
        "  clogfs repair -D /var/lib/postgresql/15/main --undo --apply"};
  }

  void AddOptions(CLI::App& app) override {
    app.add_option("-D,--pgdata", path_, "The data directory. PGDATA is not used")
        ->type_name("DIR");
    app.add_flag("--apply", apply_, "Carry the plan out. Stop the server and unmount first");
    app.add_option("--xid", xids_, "Also bring back this XID's segment; may be repeated")
        ->type_name("XID")
        ->allow_extra_args(false);
    app.add_option(
           "--segment", segments_,
           "Also bring back this segment, such as pg_multixact/offsets/0003; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
    evidence_.AddTo(app);
    AddChoice(app, "--unknown", unknown_, {"refuse", "committed", "aborted"},
              "What to do about unknown XIDs that rows depend on", "STATUS");
    app.add_flag("--hints", hints_, "Also clear the rows' hint bits that are proven wrong");
    app.add_flag("--allow-stale", wishes_.allow_stale,
                 "Use a source even if it is out of date, or not proven to be of this history");
    app.add_flag("--accept", accept_, "Instead, take the native files as right");
    app.add_flag("--undo", undo_, "Instead, reverse the last repair");
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    ReadOptions();
    const DataDirectory data = FindDataDirectory(path_);
    for (const std::string& file : segments_)
      wishes_.segments.push_back(ParseSegmentPath(file, data.version));
    outside_ = evidence_.Read(data);
    if (apply_) RequireRootOrOwner(data);
    BecomeOwnerOfClusterOrBackup(data);
    const Descriptor lock = apply_ ? TryDaemonLock(data) : Descriptor();
    ClusterView view = ViewCluster(data);
    if (apply_) RequireIdle(view, lock);

    const std::unique_ptr<Disk> disk = MakePoolDisk();
    SystemClock clock;
    Repairer repairer(view, *disk, clock);
    // This also refuses a state that a newer clogfs wrote.
    const bool state_was_valid = repairer.StateIsValid();
    RepairAccount account = undo_     ? Undo(view, repairer)
                            : accept_ ? Accept(view, repairer, console)
                                      : Restore(view, repairer, console);
    account.voids_state &= state_was_valid;
    const bool acts = !account.steps.empty() || account.voids_state;
    Json json = {{"data_directory", data.path},
                 {"applied", apply_ && acts},
                 {"voids_state", account.voids_state},
                 {"steps", account.steps},
                 {"leftovers", account.leftovers}};
    json.update(account.findings);
    format_.Print(console, json, account.Text() + Conclusion(account, acts));
    return account.leftovers.empty() ? ExitCode::kDone : ExitCode::kFailed;
  }

 private:
  void ReadOptions() {
    if (path_.empty()) {
      throw Problem("no data directory was given", "repair does not use PGDATA.", "Use -D DIR.",
                    Problem::Kind::kUsage);
    }
    const bool restores = !xids_.empty() || !segments_.empty() || wishes_.allow_stale ||
                          evidence_.Given() || hints_ || unknown_ != "refuse";
    if ((accept_ && undo_) || (restores && (accept_ || undo_))) {
      throw Problem("--accept and --undo do not go with each other, or with options for restoring",
                    "", "Try \"clogfs repair --help\".", Problem::Kind::kUsage);
    }
    for (const std::string& xid : xids_) wishes_.xids.push_back(ParseXid(xid));
  }

  static void RequireIdle(const ClusterView& view, const Descriptor& lock) {
    const std::string refusal = fmt::format("cannot repair \"{}\"", view.data.path);
    if (view.server_runs) {
      throw Problem(refusal, "A server is running in this data directory.",
                    view.mounted ? kStopAndUnmount : "Stop it first.");
    }
    if (!lock) {
      throw Problem(refusal, "clogfs is mounted on it, or another repair is running.",
                    "If \"clogfs status\" says that it is mounted, run \"clogfs unmount\".");
    }
  }

  static void RequireUnchanged(const ClusterView& view) {
    const ClusterView now = ViewCluster(view.data);
    if (!now.server_runs && now.control_image == view.control_image) return;
    throw Problem(fmt::format("cannot repair \"{}\"", view.data.path),
                  "A server was started in it while the evidence was read. Nothing was changed.",
                  "Stop it, keep it from being restarted, and run this again.");
  }

  RepairAccount Restore(ClusterView& view, Repairer& repairer, Console console) const {
    const CheckReport report = CheckWithProgress(view, console);
    if (apply_ && view.server_runs) RequireIdle(view, {});
    Sources sources(view, RocksDbOpener(view.data.path));
    const std::set<std::string> interrupted = repairer.InterruptedTables();
    if (apply_) repairer.CompleteTablePages();
    RepairPlan plan = PlanRepair(view, report, sources, wishes_);
    RescueWishes wishes{outside_, {}, hints_, wishes_.allow_stale};
    if (unknown_ != "refuse")
      wishes.assume = unknown_ == "committed" ? kCommittedValue : kAbortedValue;
    const ProgressLine progress(console);
    std::optional<Rescue> rescue;
    if (WantsRescue(plan, wishes))
      rescue.emplace(view, report, sources, wishes, progress.meter(), plan);
    if (apply_) {
      // Reading the evidence can take hours, and a supervisor may have started the server since.
      if (rescue) RequireUnchanged(view);
      repairer.Apply(plan, sources);
    }
    RepairAccount account;
    account.AddPlan(plan, rescue ? &*rescue : nullptr, view.data);
    account.AddInterrupted(interrupted, view);
    return account;
  }

  RepairAccount Undo(const ClusterView& view, Repairer& repairer) const {
    if (view.mounted) {
      throw Problem("cannot plan an undo while clogfs is mounted", "", kStopAndUnmount);
    }
    const UndoPlan plan = repairer.PlanUndo();
    if (!plan.Acts() && plan.leftovers.empty()) {
      throw Problem(fmt::format("there is no repair to undo in \"{}\"", view.data.path),
                    "None was applied, or it has been undone, or the trash no longer has it.",
                    "\"clogfs check\" shows whether the files are sound as they are.");
    }
    if (apply_) repairer.Undo(plan);
    RepairAccount account{.voids_state = !plan.steps.empty()};
    for (const UndoEntry& entry : plan.steps) {
      const std::string file = PathOf(entry.segment, view.data.version);
      account.AddStep("undo", file,
                      fmt::format("\"{}\" {}", file,
                                  entry.existed ? "gets its old bytes back" : "is removed again"),
                      {});
    }
    for (const auto& [file, pages] : plan.table_pages) {
      account.AddStep("undo", file,
                      fmt::format("{:?} gets {} back", file, Counted(pages, "old page")));
    }
    account.AddLeftovers(plan.leftovers);
    return account;
  }

  RepairAccount Accept(ClusterView& view, Repairer& repairer, Console console) const {
    RepairAccount account{.voids_state = true};
    for (const Finding& finding : CheckWithProgress(view, console).findings) {
      if (finding.verdict && (finding.verdict->copy_has_them || finding.verdict->disputed ||
                              finding.kind == FindingKind::kCondemned)) {
        account.AddStep("accept", finding.file, finding.message,
                        {{"page_numbers", Numbers(finding.verdict->pages)}});
      }
    }
    if (apply_) repairer.Accept();
    return account;
  }

  std::string Conclusion(const RepairAccount& account, bool acts) const {
    if (!acts && !account.leftovers.empty()) return "Nothing was changed.\n";
    if (!acts)
      return accept_ ? "There is no copy to heal from.\n" : "There is nothing to repair.\n";
    std::string text(account.voids_state ? kAdoption : "");
    if (!apply_) {
      return text +
             "Nothing was changed. To carry this out, add --apply, with the server stopped "
             "and clogfs unmounted.\n";
    }
    text += account.leftovers.empty() ? "Done." : "Done, except for what it cannot repair.";
    return text + (account.can_be_undone ? " \"--undo --apply\" reverses it.\n" : "\n");
  }

  std::string path_;
  std::vector<std::string> xids_;
  std::vector<std::string> segments_;
  RepairWishes wishes_;
  EvidenceOptions evidence_;
  OutsideWishes outside_;
  std::string unknown_ = "refuse";
  bool hints_ = false;
  bool apply_ = false;
  bool accept_ = false;
  bool undo_ = false;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeRepairCommand() { return std::make_unique<RepairCommand>(); }

}  // namespace clogfs
