#!/usr/bin/env bash
# Fails if a source file compiles only as part of its target's unit. It checks the product, or with
# --all the lab and the tests too. A precompiled header would hide a missing include, so it has none.
#
#   scripts/check-includes.sh [--all]
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

targets=(clogfs clogfs-crash)
[[ ${1:-} != --all ]] || targets=(all slow_tools_tests)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake -S . -B "$scratch" -G Ninja -DCMAKE_UNITY_BUILD=OFF -DCLOGFS_WERROR=ON >/dev/null
ninja -C "$scratch" -t commands "${targets[@]}" | sed -n 's/ -MD .* -c / -fsyntax-only /p' |
  xargs -d '\n' -n 1 -P "$(nproc)" sh -c
