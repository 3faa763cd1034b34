#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/evidence_options.h"
#include "cli/program.h"
#include "cli/repair_account.h"
#include "clogengine/audit/revival/lost_control.h"
#include "clogengine/host/linux_servers.h"
#include "fusefs/client/cluster_view.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr std::string_view kAdoption =
    "The next mount takes all the files as right, and moves the copy to the trash.\n";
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
    wanted_.AddTo(app, "Also bring back");
    sources_.AddTo(app);
    AddChoice(app, "--unknown", unknown_, {"refuse", "committed", "aborted"},
              "What to do about unknown XIDs that rows depend on", "STATUS");
    app.add_flag("--hints", options_.hints, "Also clear the rows' hint bits that are proven wrong");
    app.add_flag("--allow-stale", options_.allow_stale,
                 "Use a source even if it is out of date, or not proven to be of this history");
    app.add_flag("--accept-loss", accepts_loss_,
                 "Make the cluster start even if commits are lost with its WAL");
    app.add_option("--bindir", options_.bindir,
                   "The folder that holds the server's programs (default: as in postmaster.opts)")
        ->type_name("DIR");
    app.add_option("--salvage", options_.salvage,
                   "Where to write rows that cannot come back (default: clogfs-salvage in the data "
                   "directory)")
        ->type_name("DIR");
    app.add_flag("--own-links", own_links_,
                 "Write through links even if they seem to lead into another cluster");
    app.add_flag("--accept", accept_, "Instead, take the files as right");
    app.add_flag("--undo", undo_, "Instead, reverse the last repair");
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    ReadOptions();
    DataDirectory data = FindDataDirectory(path_);
    options_.wanted = wanted_.Read(data.version);
    options_.sources = sources_.Read(data);
    data.call.repair_options = OptionWords();
    if (apply_) RequireRootOrOwner(data);
    BecomeOwnerOfClusterOrBackup(data);
    const Descriptor lock = apply_ ? TryDaemonLock(data) : Descriptor();
    const ClusterView view = ViewEvenWithoutControl(data);
    if (apply_) RequireIdle(view, lock);

    const std::unique_ptr<Disk> disk = MakePoolDisk();
    SystemClock clock;
    Repairer repairer(view, *disk, clock,
                      own_links_ ? LinkTest() : MakeLinkTest(data, options_.sources.paths));
    // This also refuses a state that a newer clogfs wrote.
    const bool state_was_valid = repairer.StateIsValid();
    RepairAccount account = undo_     ? Undo(view, repairer)
                            : accept_ ? Accept(view, repairer)
                                      : Restore(view, repairer, console);
    account.voids_state &= state_was_valid;
    const bool acts = account.Acts();
    const std::string next = NextCommand(data, account, apply_);
    Json json = {{"data_directory", data.path},
                 {"applied", apply_ && acts},
                 {"voids_state", account.voids_state},
                 {"next_command", OrNull(next)}};
    json.update(account.json);
    std::string text = account.Text();
    if (account.coverage) text += AddCoverage(json, *account.coverage, data.version);
    format_.Print(console, json, text + Conclusion(account, next));
    return json["leftovers"].empty() ? ExitCode::kDone : ExitCode::kFailed;
  }

 private:
  void ReadOptions() {
    if (path_.empty()) {
      throw Problem("no data directory was given", "repair does not use PGDATA.", "Use -D DIR.",
                    Problem::Kind::kUsage);
    }
    for (std::string* folder : {&options_.bindir, &options_.salvage}) {
      if (!folder->empty()) *folder = std::filesystem::absolute(*folder);
    }
    if (unknown_ != "refuse")
      options_.assume = unknown_ == "committed" ? kCommittedValue : kAbortedValue;
    const bool restores = wanted_.Count() > 0 || options_.allow_stale || sources_.Given() ||
                          options_.hints || options_.assume || accepts_loss_;
    if ((accept_ && undo_) || (restores && (accept_ || undo_))) {
      throw Problem("--accept and --undo do not go with each other, or with options for restoring",
                    "", "Try \"clogfs repair --help\".", Problem::Kind::kUsage);
    }
  }

  ClusterView ViewEvenWithoutControl(const DataDirectory& data) const {
    if (accept_ || !MountTable(data).List().empty() ||
        !HasLostControlFile(data, {data, options_.bindir}) || MakeLinuxServers(data)->Find())
      return ViewCluster(data);
    return {.data = data,
            .folder = OpenLinuxDirectory(data.path),
            .open_store = RocksDbOpener(data.path)};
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

  // Reading the evidence can take hours, and a supervisor may have started the server since.
  void RequireUnchanged(const ClusterView& view) const {
    const ClusterView now = ViewEvenWithoutControl(view.data);
    if (!now.server_runs && now.control_image == view.control_image) return;
    throw Problem(fmt::format("cannot repair \"{}\"", view.data.path),
                  "A server was started in it while the evidence was read. Nothing was changed.",
                  "Stop it, keep it from being restarted, and run this again.");
  }

  RepairAccount Restore(const ClusterView& view, Repairer& repairer, Console console) {
    const std::set<std::string> interrupted = repairer.InterruptedTables();
    if (apply_) repairer.CompleteTablePages();
    ProgressLine progress(console);
    options_.meter = MeterOn(progress);
    std::optional<Rescue> rescue;
    if (!view.control_image.empty())
      rescue.emplace([&] { return ViewCluster(view.data); }, options_, repairer);
    Revival revival;
    if (!rescue || (NeedsRevival(rescue->judge()) && interrupted.empty())) {
      revival = PlanRevival(view, {view.data, options_.bindir},
                            {options_.sources, accepts_loss_, options_.meter}, repairer.links());
    }
    const bool waits = rescue && WaitsForPages(revival, rescue->judge(), rescue->plan());
    RepairAccount account;
    if (rescue && (waits || revival.steps.empty())) MendPages(view, *rescue, interrupted, account);
    if (waits && account.Acts()) account.next = ThisCommand(view.data);
    if (waits) return account;
    account.AddRevival(revival);
    if (revival.steps.empty()) return account;
    if (!apply_) {
      if (rescue) account.AddLater(rescue->judge().verdicts());
      return account;
    }
    RequireUnchanged(view);
    rescue.reset();
    repairer.Apply(revival.files);
    if (revival.leftovers.empty()) GoOnToPages(view.data, revival, repairer, account);
    return account;
  }

  void MendPages(const ClusterView& view, Rescue& rescue, const std::set<std::string>& interrupted,
                 RepairAccount& account) const {
    const std::vector<Choice> choices = WeighChoices(rescue, options_, ViewCluster);
    if (apply_) {
      RequireUnchanged(view);
      rescue.Apply();
    }
    account.AddRescue(rescue, interrupted, options_.allow_stale);
    account.AddChoices(choices);
  }

  // They can be judged only now. After a reset that is a repair of its own, since both write them.
  void GoOnToPages(DataDirectory data, const Revival& revival, Repairer& repairer,
                   RepairAccount& account) {
    options_.hints = false;
    if (revival.has_new_identity) {
      options_.sources = {};
      data.call.sources.clear();
    }
    Rescue rescue([&] { return ViewCluster(data); }, options_, repairer);
    if (!revival.files.reset) return MendPages(rescue.judge().view(), rescue, {}, account);
    account.AddLater(rescue.judge().verdicts(), true);
    if (!rescue.plan().steps.empty()) account.next = ThisCommand(data);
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
    for (const UndoFile& file : plan.files) {
      account.AddStep("undo", file.path,
                      fmt::format("{:?} {}", file.path,
                                  file.existed ? "gets its old bytes back" : "is removed again"));
    }
    for (const auto& [file, pages] : plan.table_pages) {
      account.AddStep("undo", file,
                      fmt::format("{:?} gets {} back", file, Counted(pages, "old page")));
    }
    if (plan.ends_unfinished)
      account.AddStep("undo", "global", "the repair that was cut off is given up");
    account.AddLeftovers(plan.leftovers);
    return account;
  }

  RepairAccount Accept(const ClusterView& view, Repairer& repairer) const {
    RepairAccount account;
    const std::vector<Leftover> foreign = ForeignAmong({"global"}, repairer.links());
    account.AddLeftovers(foreign);
    if (!foreign.empty()) return account;
    account.voids_state = true;
    Judge judge(ViewCluster(view.data), {.evidence = {.time = std::chrono::seconds(0)}});
    for (const Finding& finding : judge.JudgeForAStart().findings) {
      const Verdict verdict = finding.verdict.value_or(Verdict{});
      if (!finding.verdict || verdict.copy_has_them || finding.kind == FindingKind::kDisputed ||
          finding.kind == FindingKind::kCondemned) {
        account.AddStep("accept", finding.file, finding.message,
                        {{"page_numbers", Numbers(verdict.pages)}});
      }
    }
    if (apply_) repairer.Accept();
    return account;
  }

  // There is only ever one.
  std::string NextCommand(const DataDirectory& data, const RepairAccount& account,
                          bool is_applied) const {
    return is_applied || account.next_does_all || !account.Acts() ? account.next
                                                                  : ThisCommand(data);
  }

  std::string Conclusion(const RepairAccount& account, const std::string& next) const {
    const bool leaves = !account.json["leftovers"].empty();
    std::string text = account.choices + std::string(account.voids_state ? kAdoption : "");
    if (account.Acts() && apply_) {
      text += leaves ? "Done, except for what it cannot repair." : "Done.";
      text += account.can_be_undone ? " \"--undo --apply\" reverses it.\n" : "\n";
    } else if (account.Acts() || leaves || !next.empty()) {
      text += "Nothing was changed.\n";
    } else {
      text += accept_ ? "There is no copy to heal from.\n" : "There is nothing to repair.\n";
    }
    if (!next.empty()) {
      return fmt::format(
          "{}To {}, run this with the server stopped and clogfs unmounted:\n    {}\n", text,
          !account.json["choices"].empty() ? "repair in place"
          : account.Acts() && !apply_      ? "carry the plan out"
                                           : "go on",
          next);
    }
    if (leaves && !undo_ && !accept_)
      text += "For the rest, take the advice above, or restore from a backup.\n";
    const Json& sql_file = account.json["sql_file"];
    if (sql_file.is_null()) return text;
    return text +
           "Start the server with no clients, and run this as its superuser:\n    psql -X -f " +
           ShellWord(sql_file) + "\n";
  }

  // Those that every later step of the same repair needs too.
  std::string OptionWords() const {
    std::string words = wanted_.Words();
    if (!options_.bindir.empty()) words += " --bindir " + ShellWord(options_.bindir);
    if (!options_.salvage.empty()) words += " --salvage " + ShellWord(options_.salvage);
    if (options_.assume) words += " --unknown " + unknown_;
    return words + (options_.allow_stale ? " --allow-stale" : "") +
           (own_links_ ? " --own-links" : "");
  }

  std::string ThisCommand(const DataDirectory& data) const {
    std::string line = RepairInvocation(data);
    for (const auto& [is_given, flag] : {std::pair{options_.hints, " --hints"},
                                         {accepts_loss_, " --accept-loss"},
                                         {accept_, " --accept"},
                                         {undo_, " --undo"}})
      line += is_given ? flag : "";
    return line + " --apply";
  }

  std::string path_;
  bool accepts_loss_ = false;
  QuestionFlags wanted_;
  SourceFlags sources_;
  RescueOptions options_;
  std::string unknown_ = "refuse";
  bool own_links_ = false;
  bool apply_ = false;
  bool accept_ = false;
  bool undo_ = false;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeRepairCommand() { return std::make_unique<RepairCommand>(); }

}  // namespace clogfs
