/* esp.h: a system disk's EFI system partition, and the firmware's entries that lead to it. */
#pragma once

#include "lib/node/node.h"

/* Where firmware looks on any disk, with or without an entry. It is relative to the ESP. */
#define ESP_BOOT_LOADER "/EFI/BOOT/BOOTX64.EFI"
#define BOOT_ENTRY "SPACE node"

/* Both mount the disk's ESP. The second makes a new file system there first. */
int esp_mount(const char *disk, const char *where);
int esp_format(const char *disk, const char *where, Fault *fault);

/* Copies a file to a path within a mounted ESP, unless it is there already. The file that it replaces stays
 * until the copy is durable. */
int esp_install(const char *source, const char *esp, const char *path, Fault *fault);

/* Puts the disk first in the firmware's boot order, in place of any entry with that label. */
void esp_add_boot_entry(const char *disk, const char *label);
