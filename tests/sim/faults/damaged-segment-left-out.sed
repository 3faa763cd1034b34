# A segment leaves the copy although its native file is damaged.
# file: clogengine/live/serving/segments.cc
# test: SlowCatalog.DoesNotMakeADamagedSegmentsBytesTheTruth
# says: Read
s/ \|\| !files_\.Examine\(\*recorded\)\.Sound\(\)//
