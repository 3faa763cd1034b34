#include "fusefs/mounts/owner.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

// Takes on the owner's supplementary groups, and returns the primary one.
gid_t JoinOwnersGroups(const DataDirectory& data) {
  const passwd* user = getpwuid(data.owner);
  const gid_t folder_group = data.group != 0 ? data.group : data.owner;  // Never root's.
  const gid_t group = user != nullptr ? user->pw_gid : folder_group;
  Checked(user != nullptr ? initgroups(user->pw_name, group) : setgroups(0, nullptr),
          "take on the groups of the owner of", data.path);
  return group;
}

}  // namespace

void RequireRootOrOwner(const DataDirectory& data) {
  const std::string refusal = fmt::format("cannot work on \"{}\"", data.path);
  if (data.owner == 0) {
    throw Problem(refusal, "It belongs to root, and PostgreSQL does not run as root.",
                  "Give it to the server's user with chown -R.", Problem::Kind::kNoDataDirectory);
  }
  if (geteuid() != 0 && geteuid() != data.owner) {
    throw Problem(
        refusal, fmt::format("It belongs to another user (UID {}).", data.owner),
        fmt::format("Run clogfs as root, or as that user with \"sudo -u '#{}'\".", data.owner));
  }
}

void BecomeOwner(const DataDirectory& data) {
  if (geteuid() != 0) return;
  Checked(setgid(JoinOwnersGroups(data)), "become the owner of", data.path);
  Checked(setuid(data.owner), "become the owner of", data.path);
}

void TakeOwnersEnvironment(const DataDirectory& data) {
  const passwd* user = geteuid() == 0 ? getpwuid(data.owner) : nullptr;
  if (user == nullptr) return;
  setenv("HOME", user->pw_dir, 1);
  setenv("USER", user->pw_name, 1);
  setenv("LOGNAME", user->pw_name, 1);
}

AsOwner::AsOwner(const DataDirectory& data) : was_root_(geteuid() == 0), group_(getegid()) {
  if (!was_root_) return;
  groups_.resize(getgroups(0, nullptr));
  Checked(getgroups(static_cast<int>(groups_.size()), groups_.data()), "read our groups");
  Checked(setegid(JoinOwnersGroups(data)), "act as the owner of", data.path);
  Checked(seteuid(data.owner), "act as the owner of", data.path);
}

AsOwner::~AsOwner() {
  if (!was_root_) return;
  if (seteuid(0) != 0 || setegid(group_) != 0 || setgroups(groups_.size(), groups_.data()) != 0) {
    std::abort();
  }
}

}  // namespace clogfs
