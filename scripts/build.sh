#!/usr/bin/env bash
# Builds the named targets, or everything, in BUILD_DIR (default: build/ in the checkout).
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")
build=${BUILD_DIR:-$top/build}

[[ -f $build/CMakeCache.txt ]] || cmake -S "$top" -B "$build" -G Ninja
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
