# After a crash the native page stands, and what only the copy has is dropped.
# file: clogengine/rules/diagnosis.cc
# test: Promises.HoldWhateverIsDamaged
# says: was served wrong
s/return \{remedy, Merged\(\)\}/return {remedy, native_.size() == kPageBytes ? Share(Bytes(native_)) : Merged()}/
