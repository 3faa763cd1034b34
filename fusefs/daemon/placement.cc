#include "fusefs/daemon/placement.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "clogengine/pg/postmaster_file.h"
#include "fusefs/mounts/depot.h"
#include "fusefs/mounts/mount_namespace.h"
#include "fusefs/mounts/mounting.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {
namespace {

constexpr std::chrono::milliseconds kFirstPauseOverACover(10);
constexpr std::chrono::milliseconds kLastPauseOverACover(5000);

}  // namespace

MountTable Placement::OwnTable() const {
  return {kept_.mount_source, kept_.options.data.owner, kept_.mount_namespace};
}

// Root needs CAP_SYS_PTRACE to look into the server, which the owner does not.
Placement::Served Placement::Open(pid_t server) const {
  const std::string path = fmt::format("/proc/{}/cwd", server);
  std::optional<AsOwner> as_owner;
  if (MountIdAt(AT_FDCWD, path) == 0) as_owner.emplace(kept_.options.data);
  Descriptor layer(Checked(open(path.c_str(), O_PATH | O_CLOEXEC), "open", path));
  const Descriptor its_namespace = OpenMountNamespaceOf(server);
  as_owner.reset();
  return {ProcessWatch(server),
          MountTable(kept_.mount_source, kept_.options.data.owner, its_namespace),
          std::move(layer)};
}

void Placement::Resume() try {
  if (!kept_.depot) return;
  const std::shared_ptr<Server> server = kept_.servers->Find();
  if (!server || server->Pid() == 0) return WithdrawFromEnded();
  served_ = Open(server->Pid());
  Mirror();
} catch (const std::system_error&) {
  WithdrawFromEnded();  // It has gone meanwhile.
}

bool Placement::RenewFolders(bool for_a_start) {
  if (kept_.servers->MountsInPlace()) return false;
  std::vector<MountSite> sites = OpenSlruSites(kept_.options.data, kept_.data, for_a_start);
  for (const MountSite& site : sites) RequireUnshared(kept_.options.data, site);
  for (size_t i = 0; i < sites.size(); ++i) kept_.connections[i].native = std::move(sites[i].place);
  kept_.LookForServers();
  return true;
}

void Placement::Place() {
  const DataDirectory& data = kept_.options.data;
  const std::shared_ptr<Server> server = kept_.servers->Find();
  if (!server || server->Pid() == 0) throw Problem("no server can be seen there");
  // By now it may have written native files that no barrier of ours would sync.
  if (std::exchange(failed_for_, server->Pid()) == server->Pid())
    throw Problem("this server has begun without clogfs");
  if (kept_.options.hides_from_all) RequireHideable(data, kept_.data);
  served_ = Open(server->Pid());
  const Descriptor& layer = served_->layer;
  const Descriptor& its_namespace = served_->table.mount_namespace();

  // The depot's namespace can be entered only from one that has our /proc.
  std::vector<Descriptor> clones;
  for (size_t i = 0; i <= kept_.connections.size(); ++i)
    clones.push_back(CloneFromDepot(kept_.depot, std::min(i, kept_.connections.size() - 1)));
  InMountNamespace(its_namespace, [&](const std::string& /*proc*/) {
    const auto place = [&](const Descriptor& clone, const Connection& one, const Descriptor& on) {
      const std::string path = one.slru ? SlruPath(*one.slru, data.version) : kControlFilePath;
      const Descriptor there(openat(on.get(), path.c_str(), O_PATH | O_CLOEXEC));
      if (there && DeviceOf(there) == one.device_number) return;
      RequireSameSite(there, one.native, path);
      MountAt(clone, there);
    };
    if (kept_.options.hides) LayCover(layer);
    for (size_t i = 0; i < kept_.connections.size(); ++i)
      place(clones[i], kept_.connections[i], layer);
    // From 12 on, the server writes pg_control by its absolute path.
    place(clones.back(), kept_.connections.back(), TopOf(layer));
  });
  Mirror();
  failed_for_ = 0;
}

void Placement::Mirror() {
  InMountNamespace(served_->table.mount_namespace(), [this](const std::string& proc) {
    served_->mirror.Follow(proc, served_->table.Rows(), served_->layer);
    served_->gate = OpenPlace(TopOf(served_->layer).get(), kControlFilePath);
  });
}

void Placement::Withdraw() {
  kept_.options.serves_one_server ? DetachFromAllNamespaces() : LeaveOnlyTheGate();
}

// A postmaster removes its file once its children have gone. If it was killed, its checkpointer may
// be about to write pg_control, so the gate stays until the worker has synced and unmounts.
void Placement::WithdrawFromEnded() {
  const bool has_no_orphans =
      faccessat(kept_.data.get(), kPostmasterFile, F_OK, 0) != 0 && errno == ENOENT;
  has_no_orphans ? Withdraw() : LeaveOnlyTheGate();
}

void Placement::LeaveOnlyTheGate() {
  if (std::optional<Served> last = std::exchange(served_, std::nullopt)) {
    last->gate.Close();
    last->table.DetachAllBut(kept_.connections.back().device_number, std::array{last->layer.get()});
    if (last->table.mount_namespace()) uncleared_.push_back(std::move(last->table));
  }
  std::erase_if(uncleared_, [](const MountTable& table) { return !table.mount_namespace(); });
  uncleared_.emplace_back(kept_.mount_source, kept_.options.data.owner, Descriptor());
  pause_ = kFirstPauseOverACover;
  LiftCovers();
}

void Placement::LiftCovers() {
  next_try_ = std::chrono::steady_clock::now() + pause_;
  pause_ = std::min(2 * pause_, kLastPauseOverACover);
  // One that has just started may be in a cover, on its way to the gate.
  if (kept_.servers->Find()) return;
  std::erase_if(uncleared_, [this](const MountTable& table) {
    return table.DetachAllBut(kept_.connections.back().device_number,
                              std::array{kept_.data_as_mounted.get()});
  });
}

void Placement::DetachEverywhere() {
  DetachFromAllNamespaces();
  if (kept_.depot) EmptyDepot(kept_.depot);
}

void Placement::DetachFromAllNamespaces() {
  std::vector<int> layers = {kept_.data_as_mounted.get()};
  if (served_) {
    layers.push_back(served_->layer.get());
    served_->gate.Close();
  }
  const auto detach = [&](const MountTable& table) { table.DetachAll(layers); };
  if (served_) detach(served_->table);
  OwnTable().ForEachNamespace(detach);
  served_.reset();
  uncleared_.clear();
}

std::array<int, 2> Placement::fds() const {
  if (!served_) return {-1, -1};
  return {served_->postmaster.descriptor().get(), served_->table.fd()};
}

void Placement::WithdrawIfEnded() {
  if (served_ && !served_->postmaster.Alive()) WithdrawFromEnded();
}

void Placement::Step(bool mounts_have_changed) {
  WithdrawIfEnded();
  if (served_ && mounts_have_changed) Mirror();
  if (Patience().count() == 0) LiftCovers();
}

std::chrono::milliseconds Placement::Patience() const {
  if (served_ || uncleared_.empty()) return std::chrono::milliseconds::max();
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::max(next_try_ - std::chrono::steady_clock::now(), {}));
}

}  // namespace clogfs
