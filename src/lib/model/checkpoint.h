/* checkpoint.h: a checkpoint is a capture that its sandbox keeps. One ID names it, its capture and the
 * operation that makes it. */
#pragma once

#include "lib/model/store.h"

/* The transaction must hold the sandbox's row lock. The type is "full" or "disk"; the name may be NULL. */
int checkpoint_enqueue(Db *db, const Uuid *id, const json_t *sandbox, const char *type, const char *name,
                       bool is_periodic);

/* When a row of sandboxes is due for its next periodic one, or NEVER. */
usec_t checkpoint_due_at(const json_t *sandbox);
