#!/usr/bin/env bash
# Installs the dependencies, builds, and runs every test against Debian's PostgreSQL.
# With micromamba on PATH they also run against 13, and with CI set, 9.5 and 18 too.
#
#   scripts/test.sh [--all-versions] [CTEST_OPTION...]
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

versions=()
# Those between which PostgreSQL has fixed a crash bug, for clogfs-crash to find.
releases=()
if [[ ${1:-} == --all-versions ]]; then
  shift
  versions=(9.5 9.6 10 11 12 13 14 16 17 18)
  releases=(9.6 10 12 13 15.3 15.4 15.5 15.6 15.7 18)
  if ! command -v micromamba >/dev/null; then
    echo "test.sh: error: --all-versions needs micromamba on PATH." >&2
    exit 1
  fi
elif command -v micromamba >/dev/null; then
  versions=(13)
  # Each adds over a minute and a half on two cores.
  [[ -z ${CI:-} ]] || versions=(9.5 13 18)
  releases=(12 13 15.5 15.6 18)
fi

"$top/scripts/install-deps.sh" bash-completion procps strace systemd
PATH=$("$top/scripts/unpack-program.sh" prometheus promtool):$PATH
CLOGFS_TEST_BINDIRS=$({
  "$top/scripts/debian-postgres.sh"
  "$top/scripts/install-postgres.sh" "${versions[@]}"
} | paste -s -d :)
CLOGFS_TEST_RELEASES=$("$top/scripts/install-postgres.sh" "${releases[@]}" | paste -s -d :)
export CLOGFS_TEST_BINDIRS CLOGFS_TEST_RELEASES

"$top/scripts/build.sh"
# The suites spend part of their time waiting for servers.
ctest --test-dir "${BUILD_DIR:-$top/build}" --parallel $(($(nproc) + 2)) --output-on-failure \
  --no-tests=error "$@"
