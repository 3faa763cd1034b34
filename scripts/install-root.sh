#!/usr/bin/env bash
# Makes a minimal Debian with its PostgreSQL and rpm, outside the checkout, and prints its folder.
# CLOGFS_ROOT_CACHE says where.
#
#   scripts/install-root.sh 11|12|13
set -euo pipefail
shopt -s inherit_errexit
declare -A suites=([11]=bullseye [12]=bookworm [13]=trixie)
suite=${suites[$1]:?Debian $1 is not known}
folder=${CLOGFS_ROOT_CACHE:-/var/cache/clogfs/roots}/$1

bootstrap() {
  umask 022
  mkdir -p "$(dirname "$folder")"
  scratch=$(mktemp -d "$folder.XXXXXX")
  trap 'rm -rf --one-file-system "$scratch"' EXIT
  chmod 755 "$scratch"
  # The mounts that debootstrap makes end with the namespace.
  unshare --mount debootstrap --variant=minbase "$suite" "$scratch" ${CLOGFS_DEBIAN_MIRROR:+"$CLOGFS_DEBIAN_MIRROR"}
  install -D /dev/stdin "$scratch/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
  install -D -m 644 /dev/stdin "$scratch/etc/postgresql-common/createcluster.d/none.conf" \
    <<<'create_main_cluster = false'
  "$(dirname "$(realpath "$0")")/enter-root.sh" "$scratch" sh -c \
    'apt-get update && apt-get install -y --no-install-recommends jq postgresql rpm && apt-get clean'
  mv --no-target-directory "$scratch" "$folder"
}

[[ -d $folder ]] || (bootstrap) >&2
echo "$folder"
