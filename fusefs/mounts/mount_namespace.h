// A mount namespace to work in: this process's own, or as root, any other.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "iosched/descriptor.h"

namespace clogfs {

// No descriptor if it is our own.
Descriptor OpenMountNamespaceOf(pid_t process);

// Runs `work` in that namespace, and passes on what it throws. The namespace's /proc may be of
// other processes, so `work` gets a path to ours.
void InMountNamespace(const Descriptor& mount_namespace,
                      const std::function<void(const std::string& proc)>& work);

// Runs `work` in a new copy of the caller's namespace, in the copy of `folder`. No mount passes
// between the two. The copy goes afterwards, unless `work` has opened it.
void InNewMountNamespace(const Descriptor& folder, const std::function<void()>& work);

}  // namespace clogfs
