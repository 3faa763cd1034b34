#!/bin/sh
# Fills a segment of WAL and lets the server archive and recycle it. No crash may lose it.
#
#   archive.sh work | archive.sh check
set -eu

work() {
  segment=$(psql -Atq -c "create table t ()" -c "select pg_walfile_name(pg_switch_wal())")
  until [ -e "$PGDATA/pg_wal/archive_status/$segment.done" ]; do sleep 0.01; done
  echo "$segment $(cksum <"$PGDATA/pg_wal/$segment")" >>"$CRASH_MARKS"
  psql -qc checkpoint
}

check() {
  while read -r segment sum; do
    [ "$(cksum <"archive/$segment")" = "$sum" ] || [ "$(cksum <"$PGDATA/pg_wal/$segment")" = "$sum" ] ||
      { echo "$segment is whole neither in the archive nor in pg_wal" && exit 1; }
  done <"$CRASH_MARKS" 2>/dev/null
}

"$@"
