#!/usr/bin/env bash
# Runs clang-format, shellcheck, the layer check and clang-tidy. BUILD_DIR must be configured.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

git ls-files -z '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' '*.bash' .ci/run mount_scripts/mount.clogfs mount_scripts/patroni \
  mount_scripts/container/{entrypoint,setup} |
  xargs -0 shellcheck

scripts/check-layers.sh

# Each unit includes all the files of one target. With no unit, clang-tidy fails.
units=${BUILD_DIR:-build}
find "$units" -name 'unity_*.cxx' -print0 |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy -p "$units" --config-file .clang-tidy --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
