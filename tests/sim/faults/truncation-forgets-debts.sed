# With protection off, a truncation or a rename writes off the pages that it spares, too.
# file: clogengine/live/serving/segments.cc
# test: Unprotected.ItAlsoDoesSoForThePagesThatATruncationSpared
# says: OnlyDurable
/survivor->bytes > 0\) journal_\.SyncAll/d
