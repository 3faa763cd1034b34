# A new worker accepts a log that ends before the old one's last record.
# file: clogengine/live/recovery.cc
# test: Scenario.ANewWorkerDoesNotHealBackwardsFromALogThatLostItsEnd
# says: throws nothing
s/replayed_end\(\) < world_.handover.log_end/& \&\& false/
