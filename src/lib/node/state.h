/* state.h: the file system of the state, on the system disk's partition or on the mirror of two (mirror.h).
 *
 * Invariant: the system disk's partition gets its label last. Until then a new state does not count, whatever
 * else exists: the node is not set up, or still has its state unmirrored. */
#pragma once

#include "lib/node/node.h"

#define STATE_LABEL "space-state"
#define NEW_STATE_LABEL STATE_LABEL "-new"

/* True if the system disk has a state, even one that cannot be opened. */
bool state_exists(void);

/* The size of its partition, in bytes. */
int64_t state_size(void);

/* Makes the state on the partition that is labelled as new, and on the other half if a disk has one. It
 * copies what is in STATE there, and mounts it over that. A NULL key means no encryption. */
int state_create(const char *pool_id, const char *key, Fault *fault);

/* By the TPM, or with a recovery key. -ENOKEY if the state stays locked. If a second system disk has been
 * prepared since the last boot, this also moves the state to the mirror. */
int state_open(const char *recovery_key, Fault *fault);

/* True from when a second system disk is prepared until that boot. */
bool state_awaits_mirror(void);
