# A new worker takes a page that a failed sync has dropped for the one that was written.
# file: clogengine/live/syncing/takeover_debts.cc
# test: Unprotected.NoCheckpointPassesAPageThatAFailedSyncHasDropped
# says: throws nothing
s/return !owed\.was_written \|\|/& true ||/
