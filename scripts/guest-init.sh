#!/busybox sh
# shellcheck shell=sh
# The first process of test-kernels.sh's guest. It runs /job on the host's files, which are shared
# read-only under a writable layer, and writes the exit code to the second serial port. If there is a
# /guest-job.service, systemd takes its place and does that.
set -e
/busybox mkdir /bin /host /layer /guest
/busybox --install -s /bin
for module in /modules/*; do
  # One that wants a feature that the emulated processor lacks has a plain twin.
  insmod "$module" 2>/dev/null || true
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
if [ -e /guest-job.service ]; then
  mkdir -p /dev/nodes
  mount -t devtmpfs dev /dev/nodes
  mount -t ext4 /dev/nodes/vdb /layer
else
  mount -t tmpfs layer /layer
fi
mkdir -p /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /guest

cd /guest
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devtmpfs dev dev
mount -t tmpfs -o mode=0755 run run
mkdir -p dev/pts dev/shm scratch
mount -t devpts devpts dev/pts
mount -t tmpfs shm dev/shm
chmod 666 dev/fuse
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
ip link set lo up
stty -onlcr

cp /job /busybox run
if [ -e /guest-job.service ]; then
  if [ ! -e etc/systemd/system/guest-job.service ]; then
    # None of the host's services, and nothing that says that this is a container.
    rm -rf etc/systemd/system etc/init.d usr/lib/systemd/system/*.target.wants .dockerenv
    mkdir -p etc/systemd/system/multi-user.target.wants
    cp /guest-job.service etc/systemd/system
    ln -s ../guest-job.service etc/systemd/system/multi-user.target.wants
    # The checkout may be in /tmp, which systemd would empty.
    ln -sf /dev/null etc/tmpfiles.d/tmp.conf
    echo 0123456789abcdef0123456789abcdef >etc/machine-id
    # For a name under /dev, systemd would wait for udev.
    cp -a dev/vda scratch-disk
    echo '/scratch-disk /scratch ext4 defaults 0 0' >etc/fstab
  fi
  exec switch_root . /lib/systemd/systemd --unit=multi-user.target --show-status=error
fi

mount -t ext4 dev/vda scratch
chmod 1777 scratch
# Setting the terminal waits until all output has left.
exec switch_root . /run/busybox sh -c \
  'env -i /bin/bash /run/job </dev/null; echo $? >/dev/ttyS1; stty onlcr; /run/busybox reboot -f'
