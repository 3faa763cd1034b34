#!/usr/bin/env bash
# Installs the dependencies, and builds the Debian package in BUILD_DIR (default: build/).
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

"$top/scripts/install-deps.sh" --build-only
"$top/scripts/build.sh" clogfs clogfs-lab man_pages
cd "${BUILD_DIR:-$top/build}"
cpack
