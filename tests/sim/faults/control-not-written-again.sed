# A new worker syncs pg_control without writing it again.
# file: clogengine/live/takeover.cc
# test: Unprotected.ARepeatedFsyncOfPgControlMakesUpForAnErrorToo
# says: OnlyDurable
s/file\.Write\(0, image\)/file.Stat()/
