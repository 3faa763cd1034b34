# A truncation writes off the pages that it spares, too.
# file: clogengine/live/takeover_debts.cc
# test: Unprotected.ItAlsoDoesSoForThePagesThatATruncationSpared
# says: OnlyDurable
s/> kept_bytes\)/> 0 * kept_bytes)/
