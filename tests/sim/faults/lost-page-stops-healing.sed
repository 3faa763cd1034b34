# A page that is lost keeps the later ones of its file from being healed.
# file: clogengine/live/healing/healer.cc
# test: Promises.HoldWhateverIsDamaged
# says: was scrubbed but not healed
s/if \(!image && PageOf\(found, page\)\.size\(\) < kPageBytes\) break;/if (!image) break;/
