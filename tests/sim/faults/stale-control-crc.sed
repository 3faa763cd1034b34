# An old standby's pg_control keeps the CRC of its earlier fields.
# file: clogengine/live/serving/gate.cc
# test: Scenario.AControlImageThatChangedAfterItsCrcNeitherStopsTheServerNorSpoilsTheFile
# says: could not write
s/WithFreshCrc\(data, world_\.version\)/data/
