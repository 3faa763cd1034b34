#!/usr/bin/env bash
# Builds one test suite with a sanitizer, in a folder of its own, and runs it. Any report fails it.
#
#   scripts/sanitize.sh thread|address [SUITE [GTEST_OPTION...]]
#
# SUITE defaults to race_tests, where healing races with writes.
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

case ${1:-} in
  thread) sanitizers=thread ;;
  address) sanitizers=address,undefined ;;
  *)
    echo "usage: sanitize.sh thread|address [SUITE [GTEST_OPTION...]]" >&2
    exit 2
    ;;
esac
build=$top/build-$1
suite=${2:-race_tests}

cmake -S "$top" -B "$build" -G Ninja \
  -DCMAKE_CXX_FLAGS_RELEASE="-g1 -fsanitize=$sanitizers -fno-sanitize-recover=all"
cmake --build "$build" --target "$suite"
# RocksDB is not instrumented, so the sanitizer cannot see the atomics that order its own accesses.
echo 'race:librocksdb.so' >"$build/suppressions"
export TSAN_OPTIONS="halt_on_error=1 suppressions='$build/suppressions' ${TSAN_OPTIONS:-}"
# GCC 12's runtimes cannot cope with as much address randomisation as newer kernels use.
exec setarch --addr-no-randomize "$build/bin/$suite" "${@:3}"
