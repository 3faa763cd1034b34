# A new worker does not sync a file that took the name of a segment.
# file: clogengine/live/healing/healer.cc
# test: Scenario.ANewWorkerSyncsAFileThatSomeoneHasPutInASegmentsPlace
# says: OnlyDurable
s/round\.takes_over && round\.occasion/false \&\& &/
