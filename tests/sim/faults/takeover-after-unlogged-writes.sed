# A new worker takes over although the log lacks writes that are not yet durable.
# file: clogengine/live/lifecycle.cc
# test: Scenario.ANewWorkerRefusesToAnswerForWritesThatWereNeverLogged
# says: throws nothing
/handover_.unlogged_changes = /d
