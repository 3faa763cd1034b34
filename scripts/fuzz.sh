#!/usr/bin/env bash
# Fuzzes clogfs's parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
# It needs Debian's clang and libclang-rt-dev.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]
#
# Each target runs for SECONDS, 60 by default. Its corpus and its log stay in build-fuzz/, so that
# the next run goes on from there.
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

seconds=${1:-60}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: fuzz.sh [SECONDS [TARGET...]]" >&2
  exit 2
fi
build=$top/build-fuzz

# nlohmann-json casts any number to the integer that is asked for. What counts is that the code
# copes with the result, so that cast is not reported. GCC's "undefined" leaves it out too.
sanitizers="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=float-cast-overflow"
cmake -S "$top" -B "$build" -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DCLOGFS_FUZZER=ON \
  -DCMAKE_CXX_FLAGS_RELEASE="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS $sanitizers -fno-sanitize-recover=all"
cmake --build "$build" --target clogfs-fuzz

# Clang 14's runtimes cannot cope with as much address randomisation as newer kernels use.
fuzzer=(setarch --addr-no-randomize "$build/bin/clogfs-fuzz")
targets=("${@:2}")
((${#targets[@]} > 0)) || read -r -a targets <<<"$("${fuzzer[@]}" --list)"

status=0
for target in "${targets[@]}"; do
  corpus=$build/corpus/$target
  "${fuzzer[@]}" --target="$target" --write-seeds="$corpus"
  if "${fuzzer[@]}" --target="$target" -max_total_time="$seconds" -timeout=20 \
    -artifact_prefix="$corpus-" "$corpus" 2>"$corpus.log"; then
    awk -v target="$target" '$2 == "DONE" {
      printf "%-16s %9d runs, %5d edges, %5d features\n", target, substr($1, 2), $4, $6 }' \
      "$corpus.log"
  else
    grep -v '^#[0-9]' "$corpus.log" | tail -n 60 >&2
    echo "fuzz.sh: error: $target failed. To repeat it: ${fuzzer[*]} --target=$target FILE" >&2
    status=1
  fi
done
exit "$status"
