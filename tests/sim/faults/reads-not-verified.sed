# A native page is served without a look at its CRC.
# file: clogengine/live/healing/healer.cc
# test: Promises.HoldWhateverIsDamaged
# says: promise [45]
s/!recorded\.summary\.Matches\(/false \&\& &/
