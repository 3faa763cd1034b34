#include "lab/drills/accident.h"

#include <fmt/format.h>

#include <fstream>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs::lab::drills {
namespace {

using Page = Accident::Page;
using Service = Accident::Service;
using Loss = Accident::Loss;
using Standby = Accident::Standby;

template <typename Kind>
Kind Among(Dice& dice, Kind first, Kind last) {
  return static_cast<Kind>(dice.Between(static_cast<int>(first), static_cast<int>(last)));
}

template <typename Kind>
const char* NameIn(std::initializer_list<const char*> names, Kind kind) {
  return std::data(names)[static_cast<size_t>(kind)];
}

void RemoveWalUpTo(const Cluster& cluster, const std::string& last) {
  for (const Path& file : std::filesystem::directory_iterator(cluster.WalFolder())) {
    if (is_regular_file(file) && file.filename() <= last) remove(file);
  }
}

class Enactment {
 public:
  Enactment(const Accident& accident, const Cluster& base, const Path& folder, Books& books,
            Dice& dice)
      : accident_(accident), base_(base), folder_(folder), books_(books), dice_(dice) {}

  Scene Play() {
    Begin();
    books_.Run(primary(), dice_.Between(0, 10));
    primary().Connect().Query("checkpoint");
    const Bytes old_file = ReadFile(Segment(primary()));
    books_.Run(primary(), dice_.Between(10, 40));
    const std::string last_old = SwitchWal();
    primary().Connect().Query("checkpoint");
    scene_.before_damage = books_.ledger().size();
    if (scene_.standby) {
      scene_.standby->CatchUpWith(primary());
      scene_.standby->Stop();
    }
    if (accident_.service != Service::kNone) {
      primary().Stop();
      Damage(old_file);
      Serve();
    } else {
      End();
      Damage(old_file);
    }
    if (accident_.has_archive || accident_.standby == Standby::kOnlyProof)
      RemoveWalUpTo(primary(), last_old);
    if (accident_.standby == Standby::kOnlyProof) RemoveWalUpTo(*scene_.standby, last_old);
    Lose();
    return std::move(scene_);
  }

 private:
  Cluster& primary() const { return *scene_.primary; }

  Path Segment(const Cluster& cluster) const {
    return cluster.data() / PathOf({Slru::kXact, 0}, base_.postgres().version);
  }

  std::unique_ptr<Cluster> CopyOfBase(const char* name) const {
    auto cluster = std::make_unique<Cluster>(base_.postgres(), folder_ / name);
    cluster->InitializeAsCopyOf(base_);
    return cluster;
  }

  void Begin() {
    scene_ = {CopyOfBase("primary"), nullptr, accident_.standby == Standby::kVictim,
              folder_ / "it's the archive"};
    MakeClusterFolder(scene_.archive);
    const std::string archive = ShellWord(scene_.archive);
    if (accident_.has_archive) {
      primary().Configure(
          {{"archive_mode", "on"}, {"archive_command", fmt::format("cp %p {}/%f", archive)}});
      scene_.sources = accident_.loss == Loss::kBoth || dice_.Percent(50)
                           ? " --from " + archive
                           : " --restore-command " + ShellWord(fmt::format("cp {}/%f %p", archive));
    }
    primary().Start();
    if (accident_.standby == Standby::kNone) return;
    scene_.standby = CopyOfBase("standby");
    scene_.standby->Follow(primary());
    scene_.standby->Start();
    if (!scene_.is_of_the_standby) scene_.sources += " --from " + ShellWord(scene_.standby->data());
  }

  // Returns the name of the segment that it ends, once that is archived.
  std::string SwitchWal() const {
    Connection session = primary().Connect();
    session.Query("select txid_current()");
    std::string name = session.Value(base_.postgres().version < kPostgres10
                                         ? "select pg_xlogfile_name(pg_switch_xlog())"
                                         : "select pg_walfile_name(pg_switch_wal())");
    const Path done = primary().WalFolder() / "archive_status" / (name + ".done");
    if (accident_.has_archive && !Eventually([&] { return exists(done); }))
      throw Problem("the archiver is stuck", primary().LogTail());
    return name;
  }

  // With no eviction and no checkpoint, the files have nothing of what only lost WAL has.
  void End() {
    if (!accident_.crashes) return primary().Stop();
    books_.Run(primary(), dice_.Between(1, 10));
    if (accident_.has_archive) SwitchWal();
    const size_t kept = accident_.has_archive ? books_.ledger().size() : scene_.before_damage;
    books_.Run(primary(), dice_.Between(0, 3));
    primary().Kill();
    if (accident_.loss == Loss::kWal || accident_.loss == Loss::kBoth) books_.KeepFirst(kept);
  }

  void Damage(const Bytes& old_file) const {
    if (accident_.page == Page::kSound) return;
    const Path file = Segment(scene_.victim());
    if (accident_.page == Page::kRemoved) return static_cast<void>(remove(file));
    std::ofstream(file, std::ios::binary)
        << (accident_.page == Page::kOld      ? old_file
            : accident_.page == Page::kZeroed ? Bytes(kPageBytes, '\0')
                                              : Bytes(kSegmentBytes, '\x55'));
  }

  void Serve() {
    Cluster& server = scene_.is_of_the_standby ? *scene_.standby : primary();
    server.Start();
    if (accident_.standby == Standby::kFollowing) scene_.standby->Start();
    if (accident_.service == Service::kReads || dice_.Percent(40)) LiveRows(server);
    if (accident_.service != Service::kReads) books_.Run(server, dice_.Between(1, 15));
    if (accident_.service == Service::kLoadAndVacuum) Vacuum(server);
    if (accident_.standby == Standby::kFollowing) {
      scene_.standby->CatchUpWith(server);
      scene_.standby->Stop();
    }
    if (accident_.crashes && dice_.Percent(50)) server.Connect().Query("checkpoint");
    accident_.crashes ? server.Kill() : server.Stop();
  }

  // Where it meets a row that it misjudges, it may fail, and may never end.
  void Vacuum(const Cluster& server) try {
    const char* table = std::array{"log", "accounts", "docs", "parts"}.at(dice_.Between(0, 3));
    server.Connect("postgres", {{"statement_timeout", "1s"}}).Query(std::string("vacuum ") + table);
  } catch (const SqlError& error) {
    if (error.code().empty()) throw;
  }

  void Lose() {
    const Loss loss = accident_.loss;
    if (loss == Loss::kWal || loss == Loss::kBoth) RemoveWalUpTo(primary(), "G");
    if (loss == Loss::kControl || loss == Loss::kBoth) remove(primary().data() / kControlFilePath);
    if (loss == Loss::kBlindReset) {
      resize_file(primary().data() / kControlFilePath, 0);
      RunOrThrow(primary().Tool("pg_resetwal", {"-f", primary().data()}));
    }
    scene_.lacks_evidence = (loss == Loss::kBoth || (loss == Loss::kWal && accident_.crashes)) &&
                            !(accident_.crashes && accident_.has_archive);
  }

  const Accident& accident_;
  const Cluster& base_;
  const Path folder_;
  Books& books_;
  Dice& dice_;
  Scene scene_;
};

}  // namespace

Accident Accident::Draw(Dice& dice) {
  Accident one{.crashes = dice.Percent(30), .has_archive = dice.Percent(50)};
  const uint64_t choice = dice.Between(0, 99);
  if (choice < 25) {
    one.loss = Among(dice, Loss::kWal, Loss::kBlindReset);
    one.crashes = one.loss != Loss::kBlindReset && dice.Percent(60);
  } else if (choice < 40) {
    one.page = Among(dice, Page::kZeroed, Page::kMadeUp);
    one.loss = Among(dice, Loss::kNone, Loss::kControl);
    if (one.loss == Loss::kWal) one.crashes = one.has_archive = true;
  } else {
    one.page =
        std::array{Page::kZeroed, Page::kOld, Page::kOld, Page::kMadeUp}.at(dice.Between(0, 3));
    one.service = Among(dice, Service::kReads, Service::kLoadAndVacuum);
    if (dice.Percent(45)) one.standby = Among(dice, Standby::kStoppedBefore, Standby::kVictim);
    if (one.standby == Standby::kVictim) one.service = Service::kReads;
    one.has_archive &= one.standby != Standby::kOnlyProof && one.standby != Standby::kVictim;
    if (one.standby == Standby::kNone && !one.crashes && dice.Percent(15))
      one.loss = Loss::kControl;
  }
  return one;
}

std::string Accident::Text() const {
  return fmt::format(
      "{}{}{}{}{}{}",
      NameIn({"sound pages", "a zeroed page", "an old file", "a removed file", "a made-up file"},
             page),
      NameIn({"", ", read", ", under load", ", under load and VACUUM"}, service),
      crashes ? ", a crash" : "",
      NameIn({"", ", no WAL", ", no pg_control", ", no WAL or pg_control", ", pg_resetwal -f"},
             loss),
      NameIn({"", ", a standby from before", ", a standby that follows",
              ", a standby and no old WAL", ", on a standby"},
             standby),
      has_archive ? ", an archive" : "");
}

Scene Enact(const Accident& accident, const Cluster& base, const Path& folder, Books& books,
            Dice& dice) {
  return Enactment(accident, base, folder, books, dice).Play();
}

}  // namespace clogfs::lab::drills
