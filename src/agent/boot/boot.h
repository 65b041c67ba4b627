/* boot.h: what the agent does once, as the guest boots. */
#pragma once

#include <systemd/sd-event.h>

#include "agent/drives.h"

/* boot.c */

/* Takes the guest from the initramfs to a system with a root disk and a network, and logs its own failure. */
int boot_guest(Drives *drives);

/* system.c. Both need /proc, and the drive of modules. */

#define MODULES_DIRECTORY "/lib/modules"

void sysctls_apply(void);
void devices_prepare(void);

/* systemd.c */

bool systemd_is_wanted(void);

/* Returns in a new process, which goes on as the agent. Process 1 becomes systemd. */
int systemd_start(void);

/* pit.c */

/* Stops the PC's interval timer if the kernel does not use it. It needs /proc, and does nothing on a VM
 * without that timer. */
void pit_stop_if_unused(void);

/* thrash.c */

/* Starts watching for a guest that thrashes, in order to call the OOM killer early. */
int thrash_watch(sd_event *event);
