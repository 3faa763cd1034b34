#!/bin/bash
# Shows that the simulation can fail: plants each fault of tests/sim/faults in a scratch copy of the
# tree, and requires the test that the fault names to catch it. See docs/internals/simulation.md.
#
# Usage: scripts/plant-faults.sh [FAULT...]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/tree
log=$scratch/log

faults=()
for name in "$@"; do faults+=("$root/tests/sim/faults/$name.sed"); done
[ $# -gt 0 ] || faults=("$root"/tests/sim/faults/*.sed)

die() {
  tail -n 30 "$log" >&2
  echo "plant-faults: error: $*" >&2
  exit 1
}
field() { sed -n "s/^# $1: //p" "${@:2}"; }
build() { cmake --build "$tree/build" --target sim_tests >"$log" 2>&1; }
run() { "$tree/build/bin/sim_tests" --gtest_filter="$1" >"$log" 2>&1; }

mkdir "$tree"
cp -R "$root"/{CMakeLists.txt,LICENSE,README.md,cli,clogengine,crash,docs,fusefs,iosched} "$tree"
cp -R "$root"/{lab,mount_scripts,packaging,rig,scripts,tests} "$tree"
cmake -S "$tree" -B "$tree/build" -G Ninja -DCMAKE_UNITY_BUILD=OFF >"$log" 2>&1 || die "cannot configure the copy"
build || die "cannot build the copy"
run "$(field test "${faults[@]}" | paste -sd:)" || die "the tests fail with no fault planted"

# try FAULT NAME FILE: leaves the fault planted.
try() {
  local test said
  test=$(field test "$1")
  : >"$log"
  sed -E -i -f "$1" "$tree/$3"
  if cmp -s "$scratch/original" "$tree/$3"; then die "$2 no longer applies to $3"; fi
  build || die "$2 does not compile"
  if run "$test"; then die "$2 was not caught by $test"; fi
  said=$(grep -m 1 -o -e "$(field says "$1").*" "$log") || die "$2 failed in another way"
  printf '%s: caught by %s\n  %.94s\n' "$2" "$test" "$said"
}

missed=()
for fault in "${faults[@]}"; do
  name=$(basename "$fault" .sed)
  file=$(field file "$fault")
  cp "$tree/$file" "$scratch/original"
  (try "$fault" "$name" "$file") || missed+=("$name")
  cp "$scratch/original" "$tree/$file"
done
: >"$log"
[ ${#missed[@]} = 0 ] || die "these were not caught as they should be: ${missed[*]}"
echo "All ${#faults[@]} planted faults were caught."
