# Recovery keeps the log's epoch.
# file: clogengine/state/second_copy.cc
# test: Scenario.ARecordBehindATornOneNeverComesBack
# says: Page('a')
s/epoch\(\) \+ 1/epoch()/
