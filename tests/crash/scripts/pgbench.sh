#!/bin/sh
# Four clients of pgbench, with checkpoints among them.
#
#   pgbench.sh setup | pgbench.sh work | pgbench.sh check
set -eu

setup() { pgbench -i -q -s 1; }

work() {
  for round in 1 2 3 4; do
    pgbench -n -c 4 -t 100 &
    psql -c 'select pg_sleep(0.03)' -c checkpoint
    wait $!
    echo $((round * 400)) >>"$CRASH_MARKS"
  done
}

# The money adds up, and no acknowledged transaction is missing.
check() {
  psql -Atc "select count(*) >= 0$(tail -n 1 "$CRASH_MARKS") and coalesce(sum(delta), 0) = all (array[
      (select sum(abalance) from pgbench_accounts), (select sum(tbalance) from pgbench_tellers),
      (select sum(bbalance) from pgbench_branches)]) from pgbench_history" | grep -x t
}

"$@"
