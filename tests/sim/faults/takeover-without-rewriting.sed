# A new worker trusts pages that read back right from the kernel's cache.
# file: clogengine/recovery.cc
# test: Scenario.ANewWorkerMakesUpForASyncErrorThatDiedWithTheOldOne
# says: OnlyDurable
s/, unsettled\[segment\]\)/, {})/
