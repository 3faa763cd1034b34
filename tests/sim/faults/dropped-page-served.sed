# The server reads the old bytes of a page whose write is known to be lost.
# file: clogengine/live/healing/damage_ledger.cc
# test: Unprotected.NoCheckpointPassesAPageThatAFailedSyncHasDropped
# says: an old page is served
/RequireNoneLostOf/d
