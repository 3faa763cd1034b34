#!/usr/bin/env bash
# Shows that clogfs-crash raises no false alarm: a careful shell script, and pgbench and a broad SQL
# script on each server, must pass STATES states each. 10,000 take about 20 minutes a server.
#
#   scripts/test-crash-tester.sh STATES SEED BINDIR...
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")
tester=("${CLOGFS_CRASH:-${BUILD_DIR:-$top/build}/bin/clogfs-crash}" run --states "$1" --seed "$2")
shift 2

# The checkout may be closed to the user who runs the server.
SCRIPTS=$(mktemp -d)
export SCRIPTS
trap 'rm -rf "$SCRIPTS"' EXIT
cp "$top"/tests/crash/scripts/* "$SCRIPTS"
chmod -R a+rX "$SCRIPTS"

step() { echo "\"\$SCRIPTS/$1\" $2"; }

echo "== a careful shell script"
"${tester[@]}" --workload "$(step careful.sh 'save 300')" --check "$(step careful.sh check)"
for bindir in "$@"; do
  echo "== pgbench on $bindir"
  "${tester[@]}" --pg "$bindir" --set shared_buffers=4MB --setup "$(step pgbench.sh setup)" \
    --workload "$(step pgbench.sh work)" --check "$(step pgbench.sh check)"
  echo "== a broad SQL script on $bindir"
  "${tester[@]}" --pg "$bindir" --set max_prepared_transactions=2 --sql "$SCRIPTS/broad.sql"
done
