/* mounts.h: giving volumes to a new sandbox.
 *
 * A wanted mount is an object with a path, perhaps read_only, and one of: an id, a name, or the size_mib of a
 * new volume. */
#pragma once

#include "lib/service/service.h"

/* Before the transaction that makes the sandbox: checks the paths, and takes the volumes from their helpers.
 */
int volumes_prepare(Caller *caller, const json_t *wanted);

/* Inside that transaction: locks the volumes, and gives the sandbox's column "volumes", or NULL for none. New
 * volumes go on the node, if one is given. */
int volumes_reserve(Caller *caller, const json_t *wanted, const char *node, json_t **ret_mounts);

/* After the sandbox's row is inserted: makes it the owner of those that it may write to. */
int volumes_assign(Caller *caller, const Uuid *sandbox, const json_t *mounts);
