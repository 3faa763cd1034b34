# A repeated write of pg_control takes the image that the disk still has off the record.
# file: clogengine/live/serving/gate.cc
# test: Scenario.ARepeatedWriteOfPgControlLeavesTheOneOnTheDiskOnRecord
# says: adoptions
s/ && after != before//
