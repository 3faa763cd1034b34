# A short page is listed with a CRC that a later write, further on, makes wrong.
# file: clogengine/live/files/segment_files.cc
# test: Unprotected.AShortPageThatALaterWriteFilledWithZerosIsNotLost
# says: lost writes
/if \(image\.size\(\) < kPageBytes\) return write_unlisted/d
