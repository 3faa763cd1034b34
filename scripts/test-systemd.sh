#!/usr/bin/env bash
# On each of Debian's kernels, with systemd as PID 1: installs the package, and takes a busy server
# under each drop-in through killed daemons, a package upgrade and a reboot. CLOGFS_DEB names the
# package. Otherwise it is made in BUILD_DIR.
#
#   scripts/test-systemd.sh [5.10|6.1|6.12]...
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")
build=$(realpath "${BUILD_DIR:-$top/build}")

"$top/scripts/install-deps.sh" dpkg-dev systemd
"$top/scripts/build.sh" clogfs clogfs-crash clogfs-lab man_pages systemd_guest_tests
if [[ ! -v CLOGFS_DEB ]]; then
  rm -rf "$build/guest-package"
  cpack -G DEB --config "$build/CPackConfig.cmake" -B "$build/guest-package"
  CLOGFS_DEB=$(echo "$build"/guest-package/clogfs_*.deb)
fi

# shellcheck disable=SC2016 # For the guest to expand.
CLOGFS_DEB=$(realpath -e "$CLOGFS_DEB") exec "$top/scripts/test-kernels.sh" --systemd "$@" -- bash -c '
  mkdir /booted 2>/dev/null || exec "$0" --gtest_filter="*.SecondBoot*"
  "$0" --gtest_filter="*.FirstBoot*" && exit 75' "$build/bin/systemd_guest_tests"
