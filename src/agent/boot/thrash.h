/* thrash.h: ends the livelock of a guest that is almost out of memory.
 *
 * Near its limit, the kernel evicts the code that running programs need and reads it back, over and over.
 * That counts as progress, so its OOM killer may not step in for minutes. */
#pragma once

#include <systemd/sd-event.h>

int thrash_watch(sd_event *event);
