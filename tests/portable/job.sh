#!/usr/bin/env bash
# What scripts/test-portable.sh runs in each throwaway root, with the packages in /mnt.
#
#   job.sh deb|rpm|tarball|switch
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "job.sh: error: line $LINENO failed: $BASH_COMMAND" >&2' ERR
if [[ $0 != /mnt/job.sh ]]; then
  echo "job.sh: error: this changes the system. Run scripts/test-portable.sh." >&2
  exit 2
fi

version=$(ls /usr/lib/postgresql)
PATH=$PATH:/usr/lib/postgresql/$version/bin
export PGDATA=/var/lib/postgresql/$version/main PGUSER=postgres
log=$PGDATA/global/pgsql_tmp.clogfs/pgsql_tmp/daemon.log

install_package() {
  case $1 in
    deb) dpkg --install /mnt/portable/*.deb ;;
    # Debian's rpm does not know that glibc and bash are installed.
    rpm) rpm --install --replacepkgs --nodeps /mnt/portable/*.rpm 2>&1 ;;
    tarball) tar -C /usr/local --strip-components 1 --no-overwrite-dir -xf /mnt/portable/*.tar.gz ;;
    ordinary) apt-get install -y --no-install-recommends /mnt/ordinary/*.deb 2>&1 ;;
  esac >/tmp/install.log || { cat /tmp/install.log && false; }
}

server() { pg_ctlcluster "$version" main "$1"; }
status_is() { clogfs status --format json | jq --exit-status "$1" >/dev/null; }
worker_file() { cat "/proc/$(clogfs status --format json | jq .worker_pid)/$1"; }

await() {
  for _ in {1..300}; do
    if "$@"; then return; fi
    sleep 0.2
  done
  "$@"
}

# Nothing reads these rows until they are counted, so only pg_xact says that they were committed.
rows=0
insert() { pgbench -n -c 2 -t 1000 "$@" -f - <<<'insert into marks values (1)' >/dev/null; }
load() {
  insert
  ((rows += 2000))
}

upgrade_under_load() {
  insert --rate 700 &
  install_package "$1"
  clogfs upgrade
  wait $!
  ((rows += 2000))
  await status_is '.protected and .pages_unprotected == 0'
}

# With the server stopped and nothing mounted. The server then runs under `clogfs run`.
lose_a_segment_and_heal() {
  rm "$PGDATA/pg_xact/0000"
  clogfs run -- pg_ctlcluster "$version" main start
  status_is '.protected and .pages_healed > 0'
  [[ $(psql -Atc 'select count(*) from marks') == "$rows" ]]
}

stop_with_the_daemon() {
  server stop
  flock --wait 60 "$PGDATA/global" true
}

uses_only_glibc_and_its_own() {
  local maps
  maps=$(worker_file maps)
  [[ $maps == */lib/clogfs/librocksdb.so* ]]
  ! grep '\.so' <<<"$maps" |
    grep -Ev '/lib/clogfs/|/(ld|lib(c|m|dl|rt|pthread|nss_[a-z]+))[-.][^/]*$'
}

main_job() {
  clogfs mount
  server start
  upgrade_under_load "$1"
  uses_only_glibc_and_its_own
  # The keeper's program and libraries have been replaced again, and it must do without them.
  install_package "$1"
  kill -KILL "$(clogfs status --format json | jq .worker_pid)"
  load
  await status_is '.worker_restarts > 0 and .protected'
  server stop
  clogfs unmount

  lose_a_segment_and_heal
  upgrade_under_load "$1"
  clogfs check
  stop_with_the_daemon

  server start
  # It exits with 1, since this server bypasses clogfs.
  [[ $(clogfs doctor --seconds 1 || true) == *'shared_buffers is 24 MiB'* ]]
  while psql -qc checkpoint; do sleep 0.5; done 2>/dev/null &
  clogfs attach
  kill $!
  load
  status_is .protected
  clogfs unmount
  [[ $(psql -Atc 'select count(*) from marks') == "$rows" ]]
  server stop
}

# Each build must heal from the other's catalog, and take over the other's mounts.
switch_job() {
  local next
  clogfs run -- pg_ctlcluster "$version" main start
  for next in ordinary deb; do
    load
    stop_with_the_daemon
    compgen -G "${log%/*}/pgsql_tmp.catalog/*.sst" >/dev/null
    install_package $next
    lose_a_segment_and_heal
  done
  upgrade_under_load ordinary
  [[ $(worker_file maps) != */lib/clogfs/* ]]
  upgrade_under_load deb
  uses_only_glibc_and_its_own
  clogfs check
  stop_with_the_daemon
  lose_a_segment_and_heal
  stop_with_the_daemon
  cat "$log"
}

# An overlay cannot tell clogfs of every change to a file.
mount -t tmpfs -o "mode=755,uid=$(id -u postgres)" tmpfs /var/lib/postgresql
install -d -o postgres /run/postgresql
pg_createcluster "$version" main -o listen_addresses= -o shared_buffers=24MB \
  -- --auth trust --no-sync >/dev/null
server start
psql -qc 'create table marks (n int) with (autovacuum_enabled = off)'
server stop

if [[ $1 == switch ]]; then
  install_package deb
  switch_job
  exit
fi
install_package "$1"
main_job "$1"
case $1 in
  deb) dpkg --purge clogfs >/dev/null ;;
  rpm) rpm --erase clogfs ;;
  tarball) tar -tf /mnt/portable/*.tar.gz | sed -n 's|^[^/]*\(/.*[^/]\)$|/usr/local\1|p' | xargs rm ;;
esac
[[ -z $(find /usr -path '*clogfs*' ! -type d) ]]
