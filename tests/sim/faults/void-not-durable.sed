# A barrier succeeds although the unlink that voided the state is not durable.
# file: clogengine/live/lifecycle.cc
# test: Promises.HoldAfterAnIoErrorAtAnyCall
# says: promise [46]
s/folder_\.SyncVoid\(\);//
