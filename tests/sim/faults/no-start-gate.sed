# A server starts on known damage.
# file: clogengine/live/start_gate.cc
# test: Promises.HoldWhateverIsDamaged
# says: promise 5
s/starts && !settings_\.allow_damage/false \&\& &/
