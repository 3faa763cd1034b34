# A record leaves the log although no barrier has covered its native write.
# file: clogengine/state/second_copy.cc
# test: Scenario.WithNoServerANewWorkerMakesUpForASyncErrorFromTheLog
# says: OnlyDurable
s/std::min\(log_->synced\(\), settled_\)/log_->synced()/
