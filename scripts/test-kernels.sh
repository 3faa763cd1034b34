#!/usr/bin/env bash
# Boots Debian's kernels under qemu's software emulation, with no network, and on each runs the mount,
# takeover, attach and upgrade tests of BUILD_DIR and 100 kills, or else the command, as root.
#
#   scripts/test-kernels.sh [--systemd] [5.10|6.1|6.12]... [-- COMMAND...]
#
# The guest sees this machine's files, but what it writes is thrown away. TMPDIR is in its memory,
# and /scratch is an ext4 disk. PATH, CI, and the CLOGFS_ and GTEST_ variables are passed on.
# CLOGFS_GUEST_CPUS and CLOGFS_GUEST_MIB size it. A second processor gains a fifth on an idle
# machine, but on a busy one each spins while the other is kept waiting.
#
# With --systemd, that is PID 1 and the command is its only service. If the command exits with 75,
# the guest reboots, keeps what it has written, and runs the command again.
set -euo pipefail
top=$(dirname "$(dirname "$(realpath "$0")")")

systemd=false
if [[ ${1:-} == --systemd ]]; then
  systemd=true
  shift
fi
versions=()
while (($# > 0)) && [[ $1 != -- ]]; do
  versions+=("$1")
  shift
done
((${#versions[@]} > 0)) || versions=(5.10 6.1 6.12)
command=("${@:2}")
if ((${#command[@]} == 0)); then
  # One test takes a worker for hung after a second, which is too soon under emulation. The others
  # that are left out count requests, and 5.10 asks for a file's attributes again after each write.
  # shellcheck disable=SC2016 # For the guest to expand.
  command=(bash -c 'failed=0
    skipped=*AHundredKilledOrFrozen*
    [[ $(uname -r) != 5.10.* ]] || skipped+=:Requests.*Costs*:SystemCalls.OfAnEviction*:*.OfABarrier
    for suite in fusefs_tests hiding_tests keeper_tests outage_tests; do
      "$0/$suite" --gtest_filter="-$skipped" || failed=1
    done
    "$0/clogfs-lab" outages --kills 100 --rounds 3 && exit $failed'
    "$(realpath -e "${BUILD_DIR:-$top/build}/bin")")
fi

"$top/scripts/install-deps.sh" busybox-static cpio debian-archive-keyring kmod qemu-system-x86 \
  strace xz-utils
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir "$scratch/initrd"
cp /bin/busybox "$scratch/initrd"
cp "$top/scripts/guest-init.sh" "$scratch/initrd/init"
if $systemd; then cp "$top/scripts/guest-job.service" "$scratch/initrd"; fi
{
  for name in PATH ${CI+CI} "${!CLOGFS_@}" "${!GTEST_@}"; do declare -p "$name"; done
  echo 'export HOME=/root TMPDIR=/dev/shm; uname -sr'
  echo "cd ${PWD@Q} && ${command[*]@Q}"
} >"$scratch/initrd/job"

# The emulator keeps translated code by address, so random addresses would have it translate every
# program anew at each start. It is also quicker at plain instructions than at a newer processor's.
options='console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off norandmaps nokaslr init_on_alloc=0'
options+=' tsc=reliable no_timer_check nowatchdog audit=0 apparmor=0 cryptomgr.notests'

# Prints the guest's console, and sets `code`.
boot() {
  qemu-system-x86_64 -nodefaults -no-reboot -display none -nic none -accel tcg,tb-size=1024 \
    -cpu qemu64,+rdrand -smp "${CLOGFS_GUEST_CPUS:-1}" -m "${CLOGFS_GUEST_MIB:-6144}" \
    -kernel "$kernel/vmlinuz" -initrd "$scratch/initrd.cpio" -append "$options" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -drive "file=$scratch/disk,format=raw,if=virtio,cache=unsafe" \
    -drive "file=$scratch/layer,format=raw,if=virtio,cache=unsafe" \
    -serial stdio -serial "file:$scratch/exit-code" </dev/null
  code=$(tr -dc 0-9 <"$scratch/exit-code")
}

result=0
for version in "${versions[@]}"; do
  kernel=$("$top/scripts/install-kernel.sh" "$version")
  ln -sfn "$kernel/modules" "$scratch/initrd/modules"
  (cd "$scratch/initrd" && find -L . | cpio --quiet -o -L -H newc) >"$scratch/initrd.cpio"
  mkfs.ext4 -q -F -E lazy_journal_init=1 "$scratch/disk" 16G >/dev/null
  mkfs.ext4 -q -F -E lazy_journal_init=1 "$scratch/layer" 2G >/dev/null
  boot
  while $systemd && [[ $code == 75 ]]; do boot; done
  echo "Linux $version: ${code:+exit code }${code:-the guest stopped before the command ended}"
  [[ $code == 0 ]] || result=${code:-1}
done
exit "$result"
