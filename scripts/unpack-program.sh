#!/usr/bin/env bash
# Takes one program out of a Debian package, and prints the folder that it is then in. Installing the
# package would start a service that the tests do not use.
#
#   scripts/unpack-program.sh PACKAGE PROGRAM
set -euo pipefail
folder=/var/cache/clogfs/programs

if [[ ! -x $folder/$2 ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  apt-get update >&2
  # A later Debian may have given the program a package of its own.
  package=$(apt-cache search --names-only "^$2\$" | cut -d ' ' -f 1)
  (cd "$scratch" && apt-get -o APT::Sandbox::User=root download "${package:-$1}") >&2
  dpkg-deb --extract "$scratch"/*.deb "$scratch/files"
  install -D "$scratch/files/usr/bin/$2" "$folder/$2"
fi
echo "$folder"
