# A new worker trusts pages that read back right from the kernel's cache.
# file: clogengine/live/healing/healer.cc
# test: Scenario.WithNoServerANewWorkerMakesUpForASyncErrorFromTheLog
# says: OnlyDurable
s/work\[page\.segment\]\.set\(page\.page\)/work[page.segment]/
