#!/bin/sh
# Cuts the power under clogfs itself. Run it as root, with CLOGFS, BINDIR and OWNER set.
#
#   rescue.sh damage | repair | check_repair | undo | check_undo
#   rescue.sh old_state ARCHIVE | migrate | check_migration
set -eu

as_owner() { setpriv --reuid "$OWNER" --regid "$OWNER" --clear-groups "$@"; }
sql() { as_owner "$BINDIR/postgres" --single -D data postgres; }
mark() { echo "$1" >>"$CRASH_MARKS"; }
promised() { grep -qx "$1" "$CRASH_MARKS"; }
segments() { cksum data/pg_xact/* data/pg_commit_ts/* data/pg_multixact/*/*; }
rescued_files() { cksum data/pg_xact/* "data/$(cat table)"; }

# The server reads the rows through a page of zeros, and so marks them as aborted.
damage() {
  install -d -o "$OWNER" -m 700 data
  as_owner "$BINDIR/initdb" -N -k -D data
  echo "create table t (a int); copy (select pg_relation_filepath('t')) to stdout" | sql | grep -o 'base/[0-9/]*' >table
  printf 'vacuum freeze\ncheckpoint\ninsert into t select generate_series(1, 2000)\n' | sql
  head -c 8192 /dev/zero | dd of=data/pg_xact/0000 conv=notrunc
  echo 'select count(*) from t' | sql | grep 'count = "0"'
  rescued_files >damaged
}

repair() {
  "$CLOGFS" repair -D data --hints --apply --bindir "$BINDIR"
  mark repaired
}

# Unless it had said that it was done, a repair may have to be run again.
check_repair() {
  promised repaired || "$CLOGFS" repair -D data --hints --apply --bindir "$BINDIR"
  "$CLOGFS" check -D data --deep
  echo 'select count(*) from t' | sql | grep 'count = "2000"'
}

undo() {
  "$CLOGFS" repair -D data --undo --apply
  mark undone
}

check_undo() {
  promised undone || "$CLOGFS" repair -D data --undo --apply || :
  rescued_files | cmp - damaged
}

old_state() {
  install -d -o "$OWNER" -m 700 data
  tar -C data -xf "$1"
  chown -R "$OWNER" data
  segments >right
}

migrate() {
  "$CLOGFS" mount -D data --visible --trash-days 3650
  "$CLOGFS" unmount -D data
}

# The copy must still give every page back, and the last repair's record must be there.
check_migration() {
  rm data/pg_xact/* data/pg_commit_ts/* data/pg_multixact/*/*
  migrate
  segments | cmp - right
  "$CLOGFS" repair -D data --undo --apply
}

"$@"
