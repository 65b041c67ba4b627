/* init.h: space-init, the initrd's only process. It finds the root, opens it under dm-verity and starts
 * systemd. Trusts: the kernel's command line, which Secure Boot covers. Every block of the root is checked
 * against it. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/program.h"

typedef struct Device {
        char path[64];
} Device;

typedef struct BootDisk {
        char name[32];
        Device esp, root, verity;
} BootDisk;

/* Prints through the kernel's log, which reaches every console. */
#define say(...) ((void) file_write(AT_FDCWD, "/dev/kmsg", FORMAT("<2>" __VA_ARGS__)))

/* Loads the drivers of devices that have appeared since the last call. */
void load_drivers(void);

/* Starts loading the drivers of the network cards and the CPU, KVM among them. They then load while systemd
 * starts, and not seconds later when udev comes to them. */
void begin_loading_urgent_drivers(void);

/* Waits for the disk that has the root with this hash. If the boot loader has said which ESP it came from,
 * the disk must have that too. */
int find_boot_disk(const char *root_hash, BootDisk *ret, Fault *fault);

/* Downloads the disk image into memory, and makes a loop device of it. */
int netboot(const char *image, Fault *fault);

/* What the DHCP client runs when it has a lease, which is in the environment. */
int netboot_take_lease(void);
