#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/audit_output.h"
#include "cli/program.h"
#include "clogengine/audit/repair.h"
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

// The plan, in both forms of output.
struct Account {
  Json steps = Json::array();
  Json leftovers = Json::array();
  HintedLines lines;
  bool voids_state = false;
  bool can_be_undone = false;

  void AddStep(std::string_view action, const std::string& file, const std::string& message,
               Json more, const std::string& hint = {}) {
    steps.push_back({{"action", action},
                     {"file", file},
                     {"page_numbers", Json::array()},
                     {"sources", Json::array()},
                     {"freshness", nullptr},
                     {"message", message}});
    if (!more.is_null()) steps.back().update(more);
    lines.Add(action, message, hint);
  }

  void AddLeftovers(const std::vector<Leftover>& all) {
    for (const Leftover& left : all) {
      leftovers.push_back({{"file", left.file}, {"message", left.message}, {"hint", left.hint}});
      lines.Add("cannot repair", left.message, left.hint);
    }
  }
};

std::string CautionFor(const RepairStep& step, const DataDirectory& data) {
  if (step.disputed.any()) {
    return fmt::format("The file differs from what was recorded, in {}. {}",
                       PagesText(step.disputed), ChoiceForDisputed(data));
  }
  if (step.freshness == Freshness::kCertain) return "";
  return "A transaction that committed after the source was saved would count as aborted. Copy the "
         "data directory before starting the server.";
}

void AddRestore(Account& account, const RepairStep& step, const DataDirectory& data) {
  const std::string file = PathOf(step.segment, data.version);
  const bool certain = step.freshness == Freshness::kCertain;
  const bool stale = step.freshness == Freshness::kStale;
  const EntryRange range = EntriesOf({FindingKind::kShort, step.segment, step.pages});
  const char* quality = certain ? "has the recorded checksums"
                        : stale ? "is out of date"
                                : "may be out of date";
  account.AddStep("restore", file,
                  fmt::format("{} of \"{}\" ({}) from \"{}\", which {}", PagesText(step.pages),
                              file, EntriesText(step.segment.slru, range),
                              fmt::join(step.sources, "\" and \""), quality),
                  {{"page_numbers", Numbers(step.pages)},
                   {"sources", step.sources},
                   {"freshness", certain ? "certain"
                                 : stale ? "stale"
                                         : "unproven"}},
                  CautionFor(step, data));
  account.voids_state |= step.contradicts_copy;
}

class RepairCommand final : public Command {
 public:
  Description Describe() override {
    return {"repair", "Show, and with --apply make, repairs from the copy or the trash",
            "  clogfs repair -D /var/lib/postgresql/15/main\n"
            "  clogfs repair -D /var/lib/postgresql/15/main --apply\n"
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
    app.add_flag("--allow-stale", wishes_.allow_stale,
                 "Use a source even if it is known to lack statuses");
    app.add_flag("--accept", accept_, "Instead, take the native files as right");
    app.add_flag("--undo", undo_, "Instead, reverse the last repair");
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    ReadOptions();
    const DataDirectory data = FindDataDirectory(path_);
    for (const std::string& file : segments_)
      wishes_.segments.push_back(ParseSegmentPath(file, data.version));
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
    Account account = undo_     ? Undo(view, repairer)
                      : accept_ ? Accept(view, repairer, console)
                                : Restore(view, repairer, console);
    account.voids_state &= state_was_valid;
    const bool acts = !account.steps.empty() || account.voids_state;
    format_.Print(console,
                  {{"data_directory", data.path},
                   {"applied", apply_ && acts},
                   {"voids_state", account.voids_state},
                   {"steps", account.steps},
                   {"leftovers", account.leftovers}},
                  account.lines.Text() + Conclusion(account, acts));
    return account.leftovers.empty() ? ExitCode::kDone : ExitCode::kFailed;
  }

 private:
  void ReadOptions() {
    if (path_.empty()) {
      throw Problem("no data directory was given", "repair does not use PGDATA.", "Use -D DIR.",
                    Problem::Kind::kUsage);
    }
    const bool restores = !xids_.empty() || !segments_.empty() || wishes_.allow_stale;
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

  Account Restore(ClusterView& view, Repairer& repairer, Console console) const {
    const CheckReport report = CheckWithProgress(view, console);
    if (apply_ && view.server_runs) RequireIdle(view, {});
    Sources sources(view, RocksDbOpener(view.data.path));
    const RepairPlan plan = PlanRepair(view, report, sources, wishes_);
    if (apply_) repairer.Apply(plan, sources);
    Account account;
    for (const std::string& path : plan.directories) {
      account.AddStep("create", path, fmt::format("the directory \"{}\"", path), {});
    }
    for (const RepairStep& step : plan.steps) AddRestore(account, step, view.data);
    account.can_be_undone = !plan.steps.empty();
    account.AddLeftovers(plan.leftovers);
    return account;
  }

  Account Undo(const ClusterView& view, Repairer& repairer) const {
    if (view.mounted) {
      throw Problem("cannot plan an undo while clogfs is mounted", "", kStopAndUnmount);
    }
    const UndoPlan plan = repairer.PlanUndo();
    if (plan.steps.empty() && plan.leftovers.empty()) {
      throw Problem(fmt::format("there is no repair to undo in \"{}\"", view.data.path),
                    "None was applied, or it has been undone, or the trash no longer has it.",
                    "\"clogfs check\" shows whether the files are sound as they are.");
    }
    if (apply_) repairer.Undo(plan);
    Account account{.voids_state = !plan.steps.empty()};
    for (const UndoEntry& entry : plan.steps) {
      const std::string file = PathOf(entry.segment, view.data.version);
      account.AddStep("undo", file,
                      fmt::format("\"{}\" {}", file,
                                  entry.existed ? "gets its old bytes back" : "is removed again"),
                      {});
    }
    account.AddLeftovers(plan.leftovers);
    return account;
  }

  Account Accept(ClusterView& view, Repairer& repairer, Console console) const {
    Account account{.voids_state = true};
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

  std::string Conclusion(const Account& account, bool acts) const {
    if (!acts && !account.leftovers.empty()) return "Nothing was changed.\n";
    if (!acts)
      return accept_ ? "There is no copy to heal from.\n" : "There is nothing to repair.\n";
    std::string text(account.voids_state ? kAdoption : "");
    if (!apply_) {
      return text +
             "Nothing was changed. To carry this out, add --apply, with the server stopped "
             "and clogfs unmounted.\n";
    }
    return text + (account.can_be_undone ? "Done. \"--undo --apply\" reverses it.\n" : "Done.\n");
  }

  std::string path_;
  std::vector<std::string> xids_;
  std::vector<std::string> segments_;
  RepairWishes wishes_;
  bool apply_ = false;
  bool accept_ = false;
  bool undo_ = false;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeRepairCommand() { return std::make_unique<RepairCommand>(); }

}  // namespace clogfs
