/* boot.h: from the initramfs to a Linux system with a root disk and a network. */
#pragma once

#include "agent/drives.h"

/* Logs its own failure. Returns the file for the guest's identity, open. */
int boot_guest(Drives *drives, int *ret_identity_file);
