# The marker of today's state vouches for the parts that 0.1.0 has voided since.
# file: clogengine/state/state_paths.cc
# test: Migration.NeverRevivesWhatTheFirstReleaseVoidedAfterADowngrade
# says: Expected: false
/if \(OldMarkerCounts\(global\)\) RemoveTree/d
