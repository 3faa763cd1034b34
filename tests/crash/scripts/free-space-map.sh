#!/bin/sh
# Has a session extend a table by many pages, enter them in the free-space map, and fail before it
# logs anything there. Then the map's pages are evicted. It needs few shared_buffers.
#
#   free-space-map.sh setup | free-space-map.sh race
set -eu

setup() {
  psql -q -c "create table wide (a text); alter table wide alter a set storage plain" \
    -c "insert into wide values (repeat('x', 5000))" \
    -c "create table ballast as select generate_series(1, 100000)"
}

# insert_with FAULT: strace tampers with this session's writes to the table.
insert_with() {
  psql -q <<SQL || true
select pg_backend_pid() as pid \gset
\setenv BACKEND :pid
\! strace -qq -o /dev/null -p \$BACKEND -P $table -e inject=pwrite64:$1 & sleep $2
insert into wide values (repeat('x', 5000));
SQL
}

race() {
  table=$PGDATA/$(psql -Atc "select pg_relation_filepath('wide')")
  # The first holds the lock for extending, so the second adds 20 pages besides its own.
  insert_with delay_enter=800000:when=1 0.3 &
  insert_with error=ENOSPC:when=21 0.6
  wait
  # By TID, since a plain scan keeps to a ring of buffers.
  psql -q -o /dev/null -c "select count(*) from ballast where ctid = any(array(
    select format('(%s,1)', generate_series(0, 440))::tid))"
}

"$@"
