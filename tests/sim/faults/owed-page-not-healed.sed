# A new worker calls a page lost, and so stops the server, though the copy has it.
# file: clogengine/live/healing/healer.cc
# test: Scenario.AHealedPageThatTheDiskSpoilsBeforeATakeoverIsHealedAgain
# says: lost writes
s/recorded && Heal\(\*recorded\) && reads_right/false \&\& reads_right/
