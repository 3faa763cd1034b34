// What `ps` shows of a process. PostgreSQL puts each process's role and state there.

#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace clogfs {

// The first word of the command line, which for a server's process is its whole title. Empty if the
// process has gone.
std::string ReadProcessTitle(pid_t process);

// All words of it, from the process's folder in /proc.
std::vector<std::string> ReadCommandLine(const std::string& process_folder);

// "backend", "checkpointer" and so on for a server's children, and otherwise the program's name.
std::string RoleIn(std::string_view title);

// Whether the title says that the process waits for a row, table or advisory lock.
bool WaitsForLock(std::string_view title);

}  // namespace clogfs
