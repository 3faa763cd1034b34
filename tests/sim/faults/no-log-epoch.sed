# Recovery keeps the log's epoch.
# file: clogengine/state/second_copy.cc
# test: Scenario.ARecordBehindATornOneNeverComesBack
# says: adoptions
s/epoch\(\) \+ 1/epoch()/
