#!/usr/bin/env bash
# Unpacks one of Debian's kernels outside the checkout, and prints the folder that then holds its
# vmlinuz and the modules that test-kernels.sh loads. CLOGFS_KERNEL_CACHE says where. The machine's
# own kernels, apt sources and package lists are left alone.
#
#   scripts/install-kernel.sh 5.10|6.1|6.12
set -euo pipefail
shopt -s inherit_errexit
declare -A suites=([5.10]=bullseye [6.1]=bookworm [6.12]=trixie)
suite=${suites[$1]:?no release of Debian is known to have Linux $1}
folder=${CLOGFS_KERNEL_CACHE:-/var/cache/clogfs/kernels}/$1
modules=(virtio_pci virtio_blk 9pnet_virtio 9p overlay crc32c_generic ext4 xfs loop fuse)

unpack() {
  umask 022
  mkdir -p "$(dirname "$folder")"
  scratch=$(mktemp -d "$folder.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  mkdir -p lists/partial kernel/modules

  echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
    "${CLOGFS_DEBIAN_MIRROR:-http://deb.debian.org/debian} $suite main" >sources.list
  apt=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD"
    -o APT::Sandbox::User=root)
  apt-get "${apt[@]}" --error-on=any update
  package=$(apt-cache "${apt[@]}" depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
  apt-get "${apt[@]}" download "$package"
  dpkg-deb --extract ./*.deb files

  release=${package#linux-image-}
  [[ -d files/lib ]] || ln -s usr/lib files/lib
  depmod --basedir files "$release"
  # Numbered in the order in which they must be loaded.
  modprobe --dirname "$PWD/files" --set-version "$release" --config /dev/null --show-depends \
    --all "${modules[@]}" | awk '$1 == "insmod" && !seen[$2]++ { print 100 + NR, $2 }' |
    while read -r number file; do
      xz --decompress --force --stdout "$file" >"kernel/modules/$number-$(basename "$file" .xz)"
    done
  cp "files/boot/vmlinuz-$release" kernel/vmlinuz
  mv --no-target-directory kernel "$folder"
}

[[ -d $folder ]] || (unpack) >&2
echo "$folder"
