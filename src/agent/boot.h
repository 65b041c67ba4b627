/* boot.h: from the initramfs to a Linux system with a root disk and a network. */
#pragma once

/* Logs its own failure. Returns the open root block device. */
int boot_guest(int *ret_root_device);
