/* storage.h: the second slot, the state (state.h) and the pool (pool.h), which the set-up adds to the disks
 * and a factory reset takes away. */
#pragma once

#include "lib/node/node.h"

/* Turns pool_disks into kernel names. Changes no disk. */
int storage_check(json_t *settings, Fault *fault);

/* Moves what is in NODE into the new state, and mounts everything. A failure leaves the other disks blank. */
int storage_create(const json_t *settings, Fault *fault);

/* Destroys the state and the pool, which must not be mounted, and all of a second system disk. */
int storage_erase(const char *pool_id, Fault *fault);
