// What postmaster.opts says: how the cluster's last server was started. A copy inherits it.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace clogfs {

// The program and its arguments. Empty if that is no such file's content.
std::vector<std::string> ParsePostmasterOpts(std::string_view content);
// Empty if the cluster has never run.
std::vector<std::string> LastServerCommand(const std::filesystem::path& data);
// The folder of that program, or nothing.
std::filesystem::path LastServerBindir(const std::filesystem::path& data);

}  // namespace clogfs
