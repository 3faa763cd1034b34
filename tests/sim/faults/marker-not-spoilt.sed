# A marker that cannot be unlinked stays valid.
# file: clogengine/state/state_folder.cc
# test: Scenario.AStateWhoseMarkerCannotBeUnlinkedIsVoidedAllTheSame
# says: StateMarker
/WriteNote\(\*held\.marker, kVoidNote\)/d
