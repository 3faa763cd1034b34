# A native page that could be right is overwritten.
# file: clogengine/rules/healing_rule.h
# test: Promises.HoldWhateverIsDamaged
# says: kNamed
s/return Remedy::kDispute/return Remedy::kHeal/
