# A file that is removed while it is being restored fails the request.
# file: clogengine/live/healing/healer.cc
# test: Scenario.ASegmentThatIsRemovedAgainWhileItIsRestoredStillComesBack
# says: could not restore
s/attempt == kMostRestores/attempt == 1/
