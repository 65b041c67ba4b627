/* slots.h: the releases on the system disk, as systemd-boot sees them.
 *
 * A release's boot file counts its tries in its name: NAME+3.efi is on trial, NAME+0-3.efi is bad and passed
 * over, and NAME.efi is good. The newest one that is not bad boots. */
#pragma once

#include "lib/node/node.h"

/* Each with version, running, file, and state: good, trial or bad. */
json_t *slots_list(void);
const json_t *slots_running(const json_t *slots);
const json_t *slots_other(const json_t *slots);

bool version_is_newer(const char *version, const char *than);

int slot_mark_bad(const json_t *slot);

/* Frees the slot that is not running, whatever state an earlier upgrade left it in. */
int slots_clear_other(Fault *fault);
