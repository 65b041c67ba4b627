/* install.h: installs the running system, booted from the network or from a stick, on a disk of the machine.
 * It is private to this library. */
#pragma once

#include "lib/node/node.h"

/* Turns install_disk into a kernel name, or drops it if it is the system disk. -EEXIST if that disk holds a
 * node which is to be kept. */
int install_check(json_t *settings, Fault *fault);

/* The copy finds the settings on its ESP, and sets itself up when it boots. */
int install_write(const json_t *settings, Fault *fault);

/* Puts the disk first in the firmware's boot order, and reboots. */
int install_boot(const char *disk, Fault *fault);
