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
Change WriteAt(const Path& file, const std::string& what, const std::string& text);
// It takes the folder too, if that is then empty.
Change RemoveAt(const Path& path);
// The file is replaced whole, with its owner, mode and labels.
Change DropLinesAt(const Path& file, const std::string& which,
                   const std::function<bool(const std::string&)>& is_dropped);
Change RunAsRoot(const std::vector<std::string>& command);

}  // namespace clogfs::setup
