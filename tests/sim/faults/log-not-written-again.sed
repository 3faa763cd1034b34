# A new worker syncs the end of the log without writing it again.
# file: clogengine/state/intent_log.cc
# test: Scenario.ANewWorkerMakesUpForAnErrorInSyncingTheLog
# says: adoptions
/WriteRing\(at, /d
