#!/usr/bin/env bash
# Fails if a program or library under a prefix would not run on glibc 2.28 alone, wherever the
# prefix is put.
#
#   check.sh PREFIX
set -euo pipefail
prefix=$1
newest=GLIBC_2.28
of_glibc='^(lib(c|m|dl|rt|pthread)|ld-linux-x86-64)\.so\.[0-9]$'
# shellcheck disable=SC2016 # The loader expands it.
own_folder='^\$ORIGIN(/|/\.|/\.\./lib/clogfs)?$'

faults_of() {
  local kind value
  objdump -p "$1" | awk '$1 ~ /^(NEEDED|RPATH|RUNPATH)$/ { print $1, $2 }
                         /^Version References/ { needs = 1 }
                         needs && $NF ~ /^GLIBC_/ { print "VERSION", $NF }' |
    while read -r kind value; do
      case $kind in
        NEEDED) [[ $value =~ $of_glibc || -f $prefix/lib/clogfs/$value ]] ;;
        VERSION) printf '%s\n' "$value" $newest | sort --version-sort --check=quiet ;;
        *) [[ $value =~ $own_folder ]] ;;
      esac || echo "check.sh: error: \"$1\" is not portable: $kind $value"
    done
}

faults=$(for file in "$prefix"/bin/* "$prefix"/lib/clogfs/*; do faults_of "$file" || exit; done)
[[ -n $faults ]] || exit 0
echo "$faults" >&2
exit 1
