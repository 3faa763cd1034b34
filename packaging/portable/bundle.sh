#!/usr/bin/env bash
# Copies the libraries that some programs need out of a conda prefix, and their licences.
#
#   bundle.sh PREFIX LIBRARY_FOLDER LICENCE_FOLDER PROGRAM...
set -euo pipefail
shopt -s inherit_errexit
prefix=$1 libraries=$2 licences=$3

bundle_licence() {
  local record=$1 name
  name=$(jq -r .name "$record")
  [[ ! -d $licences/$name ]] || return 0
  jq -r '[.name, .version, .build, .license] | @tsv' "$record" >>"$licences/versions.txt"
  case $name in
    libgcc | libstdcxx)
      install -D -t "$licences/$name" /usr/share/common-licenses/GPL-3 \
        "$prefix/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION"
      ;;
    # The package has only the licence of its programs.
    util-linux) install -D -t "$licences/$name" /usr/share/common-licenses/LGPL-2.1 ;;
    *) cp -r "${record%.json}.licences" "$licences/$name" ;;
  esac
}

# What the prefix lacks is glibc's, as check.sh verifies.
bundle_needs_of() {
  local name record
  for name in $(objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }'); do
    [[ -e $prefix/lib/$name && ! -e $libraries/$name ]] || continue
    strip --strip-unneeded -o "$libraries/$name" "$prefix/lib/$name"
    record=$(grep -lF "\"lib/$name\"" "$prefix"/conda-meta/*.json)
    bundle_licence "$record"
    bundle_needs_of "$libraries/$name"
  done
}

rm -rf "$libraries" "$licences"
mkdir -p "$libraries" "$licences"
echo "These are conda-forge's builds. Each one's recipe there names its source." \
  >"$licences/versions.txt"
for program in "${@:4}"; do bundle_needs_of "$program"; done
# These are all headers, and so are in the program itself.
for record in "$prefix"/conda-meta/{cli11,nlohmann_json}-*.json; do bundle_licence "$record"; done
