#include "cli/setup/changes.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <sstream>

#include "iosched/linux_disk.h"
#include "rig/process.h"

namespace clogfs::setup {
namespace {

Path Beside(const Path& file) { return file.native() + ".clogfs-new"; }

void CopyAttributes(const Path& from, const Descriptor& to) {
  FileStatus status{};
  Checked(stat(from.c_str(), &status), "stat", from.native());
  Checked(fchown(to.get(), status.st_uid, status.st_gid), "set the owner of", from.native());
  Checked(fchmod(to.get(), status.st_mode & ALLPERMS), "set the mode of", from.native());
  for (const char* name : {"system.posix_acl_access", "security.selinux"}) {
    std::array<char, 4096> value{};
    const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
    if (size > 0) Checked(fsetxattr(to.get(), name, value.data(), size, 0), "label", from.native());
  }
}

void ReplaceFile(const Path& file, const std::string& text) {
  const Path fresh = Beside(file);
  remove(fresh);
  const bool replaces = exists(file);
  const Descriptor written(
      Checked(open(fresh.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0644),
              "create", fresh.native()));
  LinuxFileFrom(written.Duplicate(), fresh)->Write(0, text);
  if (replaces) CopyAttributes(file, written);
  Checked(fsync(written.get()), "sync", fresh.native());
  rename(fresh, file);
}

}  // namespace

void ReplaceLink(const Path& link, const Path& target) {
  create_directories(link.parent_path());
  remove(Beside(link));
  create_symlink(target, Beside(link));
  rename(Beside(link), link);
}

Change LinkAt(const Path& link, const Path& target) {
  return {"link", "linked", fmt::format("{} to {}", ShellWord(link), ShellWord(target)),
          [=] { ReplaceLink(link, target); }};
}

Change WriteAt(const Path& file, const std::string& text) {
  return {"write", "wrote", ShellWord(file), [=] {
            create_directories(file.parent_path());
            ReplaceFile(file, text);
          }};
}

Change RemoveAt(const Path& path) {
  return {"remove", "removed", ShellWord(path), [=] {
            remove_all(path);
            rmdir(path.parent_path().c_str());
          }};
}

Change EditAt(const Path& file, const std::string& how,
              const std::function<std::string(const std::string&)>& edit) {
  return {"edit", "edited", fmt::format("{}: {}", ShellWord(file), how), [=] {
            std::istringstream old(rig::ReadFile(file));
            std::string text;
            for (std::string line; std::getline(old, line);)
              text += edit(old.eof() ? line : line + "\n");
            ReplaceFile(canonical(file), text);
          }};
}

Change RunAsRoot(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  words.reserve(command.size());
  for (const std::string& word : command) words.push_back(ShellWord(word));
  return {"run", "ran", fmt::format("{}", fmt::join(words, " ")),
          [=] { rig::RunOrThrow({command}); }};
}

}  // namespace clogfs::setup
