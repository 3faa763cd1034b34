# An older file under a running server takes away what the server added to a page that was found.
# file: clogengine/rules/diagnosis.cc
# test: Promises.HoldWhateverIsDamaged
# says: was served wrong
s/ changed_bits_\.contains\(place\.bit\) \|\|//
