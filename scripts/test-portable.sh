#!/usr/bin/env bash
# Builds the portable packages, and tries each one in a fresh root of Debian 11, 12 and 13.
# On this machine's own release it also switches to the ordinary package and back.
#
#   scripts/test-portable.sh [11|12|13]...
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")
build=${BUILD_DIR:-$top/build}
(($# > 0)) || set -- 11 12 13

"$top/scripts/install-deps.sh" --only debootstrap
"$top/scripts/package.sh" --portable
scratch=$(mktemp -d)
trap 'rmdir "$scratch"' EXIT

# try ROOT JOB: the root stays as it was, since the changes go to memory.
try() {
  echo "== ${1##*/}: $2"
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare --mount bash -euc '
    top=$0 build=$1 scratch=$2 root=$3 job=$4
    mount -t tmpfs tmpfs "$scratch" && cd "$scratch"
    mkdir -p changes/mnt/{portable,ordinary} work root
    cp "$top/tests/portable/job.sh" changes/mnt
    cp "$build"/portable/clogfs*.{deb,rpm,tar.gz} changes/mnt/portable
    [[ $job != switch ]] || cp "$build"/clogfs_*.deb changes/mnt/ordinary
    mount -t overlay overlay -o "lowerdir=$root,upperdir=changes,workdir=work" root
    exec "$top/scripts/enter-root.sh" "$scratch/root" /mnt/job.sh "$job"' \
    "$top" "$(realpath "$build")" "$scratch" "$@"
}

for release in "$@"; do
  root=$("$top/scripts/install-root.sh" "$release")
  for format in deb rpm tarball; do try "$root" $format; done
  if [[ $(</etc/debian_version) == "$release".* ]]; then
    "$top/scripts/package.sh"
    try "$root" switch
  fi
done
echo "The portable packages work on Debian $*."
