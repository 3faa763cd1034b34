#!/usr/bin/env bash
# Installs the portable build's compiler and libraries from conda-forge, outside the checkout, and
# prints the folder that then holds compiler/ and libraries/. CLOGFS_TOOLCHAIN_CACHE says where.
set -euo pipefail
shopt -s inherit_errexit
compiler=(gxx_impl_linux-64=14.4.0 sysroot_linux-64=2.28)
libraries=(
  cli11=2.7.2 fmt=12.1.0 isa-l=2.32.1 libfuse3=3.18.2 liburing=2.14 nlohmann_json=3.12.0
  pugixml=1.15 'rocksdb=11.8.1=*_default' spdlog=1.17.0 util-linux=2.42.2
)
# Other versions get another folder.
name=$(echo "${compiler[*]} ${libraries[*]}" | sha256sum | head -c 12)
folder=${CLOGFS_TOOLCHAIN_CACHE:-/var/cache/clogfs/toolchains}/$name

install_all() {
  if ! command -v micromamba >/dev/null; then
    echo "install-toolchain.sh: error: the portable build needs micromamba on PATH."
    exit 1
  fi
  umask 022
  rm -rf "$folder"
  create=(micromamba create -y -q --override-channels -c conda-forge)
  "${create[@]}" -p "$folder/compiler" "${compiler[@]}"
  # conda writes the prefix into a library, and libfuse looks for fusermount3 there.
  "${create[@]}" -p "$folder/libraries" --relocate-prefix /usr "${libraries[@]}"
  # shellcheck disable=SC2016 # pkg-config expands it.
  sed -i 's|=/usr|=${pcfiledir}/../..|' "$folder"/libraries/lib/pkgconfig/*.pc
  # The licences are only in micromamba's cache, which anyone may clean.
  for record in "$folder"/libraries/conda-meta/*.json; do
    licences=$(jq -r .extracted_package_dir "$record")/info/licenses
    [[ ! -d $licences ]] || cp -rL "$licences" "${record%.json}.licences"
  done
  # conda's compiler would add its own folder to every program's search path.
  sed -i 's/%{!static:-rpath [^}]*}//' "$folder"/compiler/lib/gcc/*/*/specs
  touch "$folder/complete"
}

[[ -f $folder/complete ]] || (install_all) >&2
echo "$folder"
