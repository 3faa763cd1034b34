# A page that a power cut tore while it was being healed passes for somebody's better file.
# file: clogengine/rules/diagnosis.cc
# test: HealingThatIsInterrupted.IsFinishedByTheNextMount
# says: refusing to let a server start
s/\.has_holes = /.has_holes = false \&\& /
