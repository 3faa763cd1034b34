// What the kernel can tell of a server whose processes are out of sight, as in another container.
// Each sign ends with the server's processes, and none holds for a mere copy of its data directory.
//
//   sign                             reaches                     missing when
//   its shared memory is attached    its IPC namespace           never
//   its Unix socket is bound         whoever has that folder     it has no socket
//   it has files open for writing    everyone on this machine    it is idle, before 10 or a standby

#pragma once

#include "clogengine/pg/postmaster_file.h"
#include "clogengine/pg/version.h"

namespace clogfs {

// `data` must be a Linux directory. Touches nothing that clogfs mounts over, and sends the server
// nothing. What cannot be looked at is no sign.
bool KernelShowsServer(Directory& data, PostgresVersion version, const PostmasterFile& file);

}  // namespace clogfs
