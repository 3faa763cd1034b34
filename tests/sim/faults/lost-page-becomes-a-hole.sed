# Healing extends a file past a page that is lost, which then reads as zeros without clogfs.
# file: clogengine/live/healing/healer.cc
# test: Promises.HoldWhateverIsDamaged
# says: was scrubbed but not healed
/if \(!image && PageOf\(found, page\)\.size\(\) < kPageBytes\) break;/d
