#!/bin/bash
# Runs at a machine's first boot. It joins the instance store's disks as /dev/md/space, of which the pod makes its pool.
set -euo pipefail

udevadm settle
mapfile -t disks < <(lsblk --nodeps --noheadings --paths --output NAME,MODEL | awk '/Instance Storage/ { print $1 }')
mdadm --create /dev/md/space --run --force --level=0 --homehost=any --raid-devices="${#disks[@]}" "${disks[@]}"
mdadm --detail --scan >>/etc/mdadm.conf

# A core file would hold a guest's memory.
echo 'kernel.core_pattern = |/bin/false' >/etc/sysctl.d/90-space.conf
sysctl --load /etc/sysctl.d/90-space.conf
