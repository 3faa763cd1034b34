#!/usr/bin/env bash
# Runs clang-format, shellcheck and clang-tidy on all the code.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

git ls-files -z '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' '*.bash' .ci/run mount_scripts/mount.clogfs mount_scripts/patroni |
  xargs -0 shellcheck

# clang-tidy spends most of its time on the libraries' headers, so it gets each target as one unit.
# Names in anonymous namespaces must therefore differ within a target.
units=${BUILD_DIR:-build}/lint
cmake -S . -B "$units" -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 >/dev/null
find "$units" -name 'unity_*.cxx' -print0 |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy -p "$units" --config-file .clang-tidy --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
