#!/usr/bin/env bash
# Installs the dependencies, and builds the Debian package in BUILD_DIR (default: build/).
# --portable builds a tarball, a .deb and an .rpm that need only glibc 2.28, in portable/ there.
#
#   scripts/package.sh [--portable]
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

case $* in
  '') ;;
  --portable) exec "$top/packaging/portable/build.sh" "${BUILD_DIR:-$top/build}/portable" ;;
  *)
    echo "package.sh: error: the only option is --portable." >&2
    exit 2
    ;;
esac

"$top/scripts/install-deps.sh" --build-only
"$top/scripts/build.sh" clogfs clogfs-crash clogfs-lab man_pages
cd "${BUILD_DIR:-$top/build}"
cpack
