#!/usr/bin/env bash
# Runs a command with a folder as its root. Every process and mount ends with the command.
#
#   scripts/enter-root.sh FOLDER COMMAND...
set -euo pipefail
(($$ == 1)) || exec unshare --mount --ipc --pid --fork --kill-child "$0" "$@"

mount --rbind "$1" "$1"
cd "$1"
shift
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,random,urandom,fuse,fd,stdin,stdout,stderr} dev
chmod 666 dev/fuse
mkdir -m 1777 dev/shm
cp --remove-destination /etc/{hosts,resolv.conf} etc
# After a mere chroot, a process that enters a mount namespace would leave the folder.
pivot_root . .
umount --lazy .
cd /
# This shell stays as process 1, to reap daemons.
env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 \
  DEBIAN_FRONTEND=noninteractive "$@" || exit
