/* storage.h: the second slot, the state and the pool, which the set-up adds to the system disk.
 *
 * Invariant: the state's partition gets its label last. Until then the node is not set up, whatever else
 * exists. */
#pragma once

#include "lib/node/node.h"

/* True if the system disk has a state, even one that cannot be opened. */
bool storage_exists(void);

/* Turns pool_disks into kernel names. Changes no disk. */
int storage_check(json_t *settings, Fault *fault);

/* Moves what is in NODE into the new state, and mounts everything. A failure leaves the other disks blank. */
int storage_create(const json_t *settings, Fault *fault);

/* By the TPM, or with a recovery key. -ENOKEY if the state stays locked. */
int storage_open_state(const char *recovery_key, Fault *fault);

/* Destroys the state and the pool, which must not be mounted. */
int storage_erase(const char *pool_id, Fault *fault);
