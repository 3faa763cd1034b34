#!/usr/bin/env bash
# What `scripts/package.sh --portable` runs: build.sh BUILD_FOLDER
set -euo pipefail
here=$(dirname "$(realpath "$0")")
top=$(realpath "$here/../..")
build=$(realpath --canonicalize-missing "$1")
umask 022

"$top/scripts/install-deps.sh" --only binutils cmake file jq lowdown ninja-build pkg-config rpm \
  xz-utils
toolchain=$("$top/scripts/install-toolchain.sh")
# CMake keeps the compiler and the libraries that it first found.
grep -qsF "=$toolchain" "$build/CMakeCache.txt" ||
  cmake --fresh -S "$top" -B "$build" -G Ninja --toolchain "$here/toolchain.cmake" \
    "-DCLOGFS_TOOLCHAIN=$toolchain" -DBUILD_TESTING=OFF
BUILD_DIR=$build "$top/scripts/build.sh"

cd "$build"
name=clogfs-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' CMakeCache.txt)-linux-x86_64
rm -rf staged clogfs*.{deb,rpm,tar.gz}
cmake --install . --strip --prefix "$build/staged/$name" >/dev/null
"$here/check.sh" "staged/$name"

# CPack's own tarball would keep the builder as the owner of each file.
tar -C staged --owner 0 --group 0 --sort name -czf "$name.tar.gz" "$name"
# rpmbuild cannot work in a folder with a space in its path.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cpack -B "$scratch"
mv "$scratch"/clogfs*.{deb,rpm} .
ls "$build"/clogfs*.{deb,rpm,tar.gz}
