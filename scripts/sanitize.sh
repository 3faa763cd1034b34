#!/usr/bin/env bash
# Builds everything with sanitizers, in a folder of its own, and runs the suites against the
# installed PostgreSQL. A report from any process fails it.
#
#   scripts/sanitize.sh thread|address [CTEST_OPTION...]
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

case ${1:-} in
  thread)
    sanitizers=thread
    # These searches run one thread at a time, and would take hours.
    export GTEST_FILTER='-Promises.*'
    ;;
  # The vptr check needs a pipe and a write, which two tests deny the daemon.
  address) sanitizers="address,undefined -fno-sanitize=vptr" ;;
  *)
    echo "usage: sanitize.sh thread|address [CTEST_OPTION...]" >&2
    exit 2
    ;;
esac
export BUILD_DIR=$top/build-$1

# Linked statically, the two runtimes of "address" share one log.
cmake -S "$top" -B "$BUILD_DIR" -G Ninja \
  -DCMAKE_CXX_FLAGS_RELEASE="-Og -g1 -fsanitize=$sanitizers -fno-sanitize-recover=all" \
  -DCMAKE_EXE_LINKER_FLAGS_RELEASE="-static-libasan -static-libubsan"
"$top/scripts/build.sh"
PATH=$("$top/scripts/unpack-program.sh" prometheus promtool):$PATH

# The daemon has no standard error, runs as another user, and hides a crash by starting a new worker.
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports"
# RocksDB is not instrumented, so the sanitizer cannot see the atomics that order its own accesses.
echo 'race:librocksdb.so' >"$reports/races"
# The crash tester's filesystem has its own table of descriptors, whose numbers the sanitizer mixes up.
echo 'race:crash::RecordedFiles::' >>"$reports/races"
# libfuse never frees its copy of a mount's options.
echo 'leak:fuse_opt_add_arg' >"$reports/leaks"
chmod 644 "$reports/races" "$reports/leaks"
export LSAN_OPTIONS="suppressions='$reports/leaks' print_suppressions=0"
export ASAN_OPTIONS="log_path='$reports/report'"
export UBSAN_OPTIONS="$ASAN_OPTIONS print_stacktrace=1"
export TSAN_OPTIONS="$ASAN_OPTIONS suppressions='$reports/races' atexit_sleep_ms=0"

status=0
# GCC 12's runtimes cannot cope with as much address randomisation as newer kernels use.
setarch --addr-no-randomize ctest --test-dir "$BUILD_DIR" --parallel "$(nproc)" \
  --output-on-failure --no-tests=error "${@:2}" || status=$?
if compgen -G "$reports/report.*" >/dev/null; then
  cat "$reports"/report.*
  echo "sanitize.sh: error: the sanitizers reported the above." >&2
  exit 1
fi
exit "$status"
