#include "cli/setup/changes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <sstream>

#include "clogengine/audit/cluster/undo_folder.h"
#include "iosched/linux_disk.h"
#include "rig/process.h"

namespace clogfs::setup {
namespace {

void CopyAttributes(const Path& from, const Path& to) {
  FileStatus status{};
  Checked(stat(from.c_str(), &status), "stat", from.native());
  Checked(chown(to.c_str(), status.st_uid, status.st_gid), "set the owner of", from.native());
  Checked(chmod(to.c_str(), status.st_mode & ALLPERMS), "set the mode of", from.native());
  for (const char* name : {"system.posix_acl_access", "security.selinux"}) {
    std::array<char, 4096> value{};
    const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
    if (size > 0)
      Checked(setxattr(to.c_str(), name, value.data(), size, 0), "label", from.native());
  }
}

}  // namespace

Change LinkAt(const Path& link, const Path& target) {
  return {"link", "linked", fmt::format("{} to {}", ShellWord(link), ShellWord(target)), [=] {
            create_directories(link.parent_path());
            remove(link);  // It may dangle.
            create_symlink(target, link);
          }};
}

Change WriteAt(const Path& file, const std::string& what, const std::string& text) {
  return {"write", "wrote", fmt::format("{} to {}", what, ShellWord(file)), [=] {
            create_directories(file.parent_path());
            ReplaceFile(*MakePoolDisk(), *OpenLinuxDirectory(file.parent_path()), file.filename(),
                        text, 0644);
          }};
}

Change RemoveAt(const Path& path) {
  return {"remove", "removed", ShellWord(path), [=] {
            remove_all(path);
            rmdir(path.parent_path().c_str());
          }};
}

Change DropLinesAt(const Path& file, const std::string& which,
                   const std::function<bool(const std::string&)>& is_dropped) {
  return {"remove", "removed", fmt::format("{} from {}", which, ShellWord(file)), [=] {
            std::istringstream old(rig::ReadFile(file));
            std::string text;
            for (std::string line; std::getline(old, line);) {
              if (!is_dropped(line)) text += old.eof() ? line : line + "\n";
            }
            const Path real = canonical(file);
            ReplaceFile(*MakePoolDisk(), *OpenLinuxDirectory(real.parent_path()), real.filename(),
                        text, 0600, [&](const std::string& fresh) {
                          CopyAttributes(real, real.parent_path() / fresh);
                        });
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
