# After a failed sync, a file is synced again without being written again.
# file: iosched/tracked_file.cc
# test: Promises.HoldAfterAnIoErrorAtAnyCall
# says: promise [23]
s/must_rewrite_ = true/must_rewrite_ = false/
