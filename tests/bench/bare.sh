#!/bin/bash
# Usage: unshare --mount --net bare.sh SNAPSHOT KIT DRIVER TOKEN PROGRAM [ARGUMENT...]
# Runs bench-bare in a root that has a snapshot's files under the names that the snapshot knows.
set -euo pipefail

pool=/var/lib/space/pool
snapshot=$pool/snapshots/$1
kit=$pool/kits/$2
disk=$pool/bench-$$.img
shift 2

mount -t tmpfs tmpfs /mnt
cd /mnt
mkdir usr dev proc run
for dir in *; do
    mount --bind "/$dir" "$dir"
done
ln -s usr/lib usr/lib64 .

cp --reflink=always "$snapshot/disk.img" "$disk"
touch disk.img memory vmstate modules.img bench-bare
mount --bind "$disk" disk.img
rm "$disk"
for file in "$snapshot"/{memory,vmstate} "$kit/modules.img" "${0%/*}/bench-bare"; do
    mount --bind --read-only "$file" "${file##*/}"
done
# Its jailer gives each Firecracker a copy of its own.
[[ $1 != firecracker ]] || cp "$kit/firecracker" .

ip -batch - <<END
tuntap add tap0 mode tap vnet_hdr
link set tap0 address 02:00:0a:0b:00:01 addrgenmode none
address add 10.11.0.1/30 dev tap0
link set tap0 up
neighbour replace 10.11.0.2 lladdr 02:00:0a:0b:00:02 dev tap0 nud permanent
END

# As in a jail. Firecracker sizes its table of descriptors by this, which could make it 4 MiB.
ulimit -n 2048
exec chroot . /bench-bare "$@"
