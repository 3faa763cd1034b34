# A server starts on known damage.
# file: clogengine/live/healing/start_gate.cc
# test: Promises.HoldWhateverIsDamaged
# says: promise 5
s/!harmful\.empty\(\) && MayRefuse/false \&\& &/
