// Changes to the machine. Each can be told before it is made.

#pragma once

#include <functional>

#include "cli/setup/host_files.h"

namespace clogfs::setup {

struct Change {
  std::string verb;
  std::string past_tense;
  std::string object;
  std::function<void()> make;
};

struct Plan {
  std::vector<Change> changes;
  std::vector<std::string> hints;  // What is left to the administrator.
};

// These make the folders on the way.
Change LinkAt(const Path& link, const Path& target);
Change WriteAt(const Path& file, const std::string& text);
// It takes the folder too, if that is then empty.
Change RemoveAt(const Path& path);
// Each line goes to `edit` with its line end. The file is replaced whole, with its owner and mode.
Change EditAt(const Path& file, const std::string& how,
              const std::function<std::string(const std::string&)>& edit);
Change RunAsRoot(const std::vector<std::string>& command);

// With no moment in which `link` is missing.
void ReplaceLink(const Path& link, const Path& target);

}  // namespace clogfs::setup
