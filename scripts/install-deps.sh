#!/usr/bin/env bash
# Installs what building, testing and the lab need, on Debian 12 or later. Does nothing if all is there.
#
#   scripts/install-deps.sh [--build-only | --only] [PACKAGE...]
set -euo pipefail

packages=(
  build-essential cmake file lowdown ninja-build pkg-config
  libcli11-dev libfmt-dev libfuse3-dev libisal-dev libmount-dev libpugixml-dev librocksdb-dev
  libspdlog-dev liburing-dev nlohmann-json3-dev
  libgmock-dev libgtest-dev librapidcheck-dev
)
if [[ ${1:-} == --build-only ]]; then
  shift
elif [[ ${1:-} == --only ]]; then
  shift
  packages=()
else
  packages+=(bindfs e2fsprogs fuse3 rsync xfsprogs)
  # Debian's PostgreSQL creates and starts a cluster when it is first installed.
  "$(dirname "$(realpath "$0")")/debian-postgres.sh" >/dev/null || packages+=(postgresql)
fi
packages+=("$@")

missing=()
for package in "${packages[@]}"; do
  state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $state == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

if ((EUID != 0)); then
  echo "install-deps.sh: error: installing ${missing[*]} needs root. Run it with sudo." >&2
  exit 1
fi
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
