// Faults of PostgreSQL's own that power cuts bring out, on the native files too. Each allowance is
// as narrow as its fault.

#pragma once

#include "clogengine/pg/segment.h"
#include "lab/rig.h"

namespace clogfs::lab {

// Releases older than 9.5.15, 9.6.11 and 10.6 are not relied on for commit times after a
// crash: 9.5.4 denies having any. What a checkpoint has covered is still owed, and is read from the
// files.
bool RecoversCommitTimes(Connection& session);
// As an SQL expression.
std::string StoredCommitTime(const Cluster& server, Xid xid);

// A checkpoint that is cut short can leave a pg_twophase file newer than pg_control, perhaps torn.
// Recovery means to remove it and replay the transaction from the WAL. 18.6 gets the file's 64-bit
// name wrong, and then loses the transaction or refuses its next start. So where names have that
// form, this removes such files beforehand. Returns how many.
int RemoveFutureTwoPhaseFiles(const Cluster& stopped);

}  // namespace clogfs::lab
