# With no server, a barrier forgets lost writes without a word.
# file: clogengine/live/syncing/barriers.cc
# test: Scenario.AToolIsToldOfItsLostWritesEvenIfTheBackgroundCameAcrossThem
# says: throws nothing
s/if \(any_lost\)/if (any_lost \&\& false)/
