#!/usr/bin/env bash
# Installs the dependencies, builds, and runs `clogfs-lab demo` with this script's arguments.
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

"$top/scripts/install-deps.sh"
"$top/scripts/build.sh" clogfs-lab
exec "${BUILD_DIR:-$top/build}/bin/clogfs-lab" demo "$@"
