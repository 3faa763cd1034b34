#!/usr/bin/env bash
# Installs the named major versions or releases of PostgreSQL from conda-forge, outside the checkout, and prints
# each one's bin folder. CLOGFS_POSTGRES_CACHE says where; the clusters' user must be able to read it.
set -euo pipefail
cache=${CLOGFS_POSTGRES_CACHE:-/var/cache/clogfs/postgresql}
declare -A releases=(
  [9.5]=9.5.4 [9.6]=9.6.3 [10]=10.6 [11]=11.5 [12]=12.3 [13]=13.23 [14]=14.23 [16]=16.14
  [17]=17.10 [18]=18.6 [15.3]=15.3 [15.4]=15.4 [15.5]=15.5 [15.6]=15.6 [15.7]=15.7
)

umask 022
for version in "$@"; do
  release=${releases[$version]:?no release of PostgreSQL $version is known}
  if ! "$cache/$version/bin/postgres" --version &>/dev/null; then
    micromamba create -y -q -p "$cache/$version" -c conda-forge "postgresql=$release" >&2
  fi
  echo "$cache/$version/bin"
done
