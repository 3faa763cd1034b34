#!/usr/bin/env bash
# Installs the dependencies, builds, and runs `clogfs-lab demo` with this script's arguments.
# It prefers PostgreSQL 13, the last with the stall: the system's, or with micromamba conda-forge's.
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

"$top/scripts/install-deps.sh"
"$top/scripts/build.sh" clogfs-lab

if [[ " $* " != *" --bindir"* ]]; then
  pg13=/usr/lib/postgresql/13/bin
  if [[ -x $pg13/postgres ]] ||
    { command -v micromamba >/dev/null && pg13=$("$top/scripts/install-postgres.sh" 13); }; then
    set -- --bindir "$pg13" "$@"
  fi
fi
exec "${BUILD_DIR:-$top/build}/bin/clogfs-lab" demo "$@"
