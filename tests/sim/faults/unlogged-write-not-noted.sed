# With protection on, a new worker takes every unsynced write to be in the log.
# file: clogengine/live/syncing/takeover_debts.cc
# test: Scenario.SyncfsIsHeededForAWriteThatWentPastTheLogThoughProtectionIsOn
# says: throws nothing
/handover_\.unlogged_serial = /d
