#!/usr/bin/env bash
# Tries clogfs with Patroni, pgBackRest, PostgreSQL's own tools, dpkg and lintian, installing them
# first. It uses Debian's PostgreSQL, and with micromamba on PATH also 9.5, 13 and 18.
# Debian starts an etcd service when it installs etcd-server. The tests do not use that one.
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")
bin=${BUILD_DIR:-$top/build}/bin

"$top/scripts/install-deps.sh" bash-completion etcd-server lintian patroni pgbackrest procps \
  python3-etcd systemd
"$top/scripts/build.sh" tools_tests slow_tools_tests

debian=$("$top/scripts/debian-postgres.sh")
if ! command -v micromamba >/dev/null; then
  CLOGFS_TEST_BINDIRS=$debian "$bin/tools_tests"
  CLOGFS_TEST_BINDIRS=$debian exec "$bin/slow_tools_tests"
fi

pg95=$("$top/scripts/install-postgres.sh" 9.5)
pg13=$("$top/scripts/install-postgres.sh" 13)
pg18=$("$top/scripts/install-postgres.sh" 18)
# A test runs on the first version in the list, unless it needs a particular one.
CLOGFS_TEST_BINDIRS=$debian:$pg95:$pg13:$pg18 "$bin/tools_tests"
CLOGFS_TEST_BINDIRS=$pg13 "$bin/tools_tests" --gtest_filter='DataTools.*'
CLOGFS_TEST_BINDIRS=$pg18 "$bin/tools_tests" --gtest_filter='DataTools.*'
# Debian's Patroni and pgBackRest are older than PostgreSQL 18.
CLOGFS_TEST_BINDIRS=$debian "$bin/slow_tools_tests"
CLOGFS_TEST_BINDIRS=$pg13 "$bin/slow_tools_tests" --gtest_filter='-Package.*'
