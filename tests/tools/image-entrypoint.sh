#!/usr/bin/env bash
# Stands in for the official postgres image's docker-entrypoint.sh: the two functions that ours
# calls, and the same order of events. Init scripts are in $INIT_SCRIPTS.
set -e

docker_setup_env() {
  if [[ -v POSTGRES_PASSWORD_FILE ]]; then
    POSTGRES_PASSWORD=$(<"$POSTGRES_PASSWORD_FILE")
    export POSTGRES_PASSWORD
    unset POSTGRES_PASSWORD_FILE
  fi
}

docker_create_db_directories() {
  mkdir -p "$PGDATA"
  chmod 700 "$PGDATA"
  ((EUID != 0)) || chown -R postgres "$PGDATA"
}

make_cluster() {
  : "${POSTGRES_PASSWORD:?the superuser needs a password}"
  initdb --username postgres --auth trust --nosync
  postgres -C password_encryption "$@" | grep .
  pg_ctl -w -o "$*" start
  for script in "$INIT_SCRIPTS"/*.sql; do psql -X -v ON_ERROR_STOP=1 -f "$script"; done
  pg_ctl -w -m fast stop
}

[[ ${BASH_SOURCE[0]} == "$0" ]] || return 0
[[ $1 != -* ]] || set -- postgres "$@"
if [[ $1 == postgres && ${2:-} != --help ]]; then
  docker_setup_env
  docker_create_db_directories
  ((EUID != 0)) || exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
  [[ -s $PGDATA/PG_VERSION ]] || make_cluster "${@:2}"
fi
exec "$@"
