# A new worker accepts a log that ends before the old one's last record.
# file: clogengine/live/protection.cc
# test: Scenario.ANewWorkerDoesNotHealBackwardsFromALogThatLostItsEnd
# says: Read(0)
s/replayed_end\(\) < world_.handover.log_end/& \&\& false/
