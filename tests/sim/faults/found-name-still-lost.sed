# A barrier fails for a lost name that was seen to while it waited.
# file: clogengine/live/syncing/barriers.cc
# test: SlowCatalog.ARestoredSegmentThatIsLeftOutAmidABarrierDoesNotFailIt
# says: deleted or replaced
s/ && native\.LostNames\(\)\.contains\(name\)//
