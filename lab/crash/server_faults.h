// Faults of PostgreSQL's own that power cuts bring out, with or without clogfs. Each allowance is
// as narrow as its fault. `clogfs-lab crash --without-clogfs` shows them on the native files.

#pragma once

#include "clogengine/segment.h"
#include "lab/cluster.h"

namespace clogfs::lab {

// Releases older than 9.5.15, 9.6.11 and 10.6 are not relied on for commit times after a
// crash: 9.5.4 denies having any. What a checkpoint has covered is still owed, and is read from the
// files.
bool RecoversCommitTimes(Connection& session);
// As an SQL expression.
std::string StoredCommitTime(const Cluster& server, Xid xid);

// A checkpoint that is cut short can leave a pg_twophase file newer than pg_control. From 17 on,
// recovery tries to remove it under a wrong name, and then skips the transaction's WAL record
// because the file exists. The server runs without that prepared transaction until its next start.
bool OverlooksTwoPhaseFile(const Cluster& server);

}  // namespace clogfs::lab
