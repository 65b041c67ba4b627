/* download.h: gets directories from the rack's object store into the pool. parcel.h explains the whole path.
 * On a node that stands alone, both functions do nothing. */
#pragma once

#include "worker/rack/parcel.h"

/* Makes sure that the pool has the directory. -EBADMSG if the store's copy is damaged, and no node could
 * replace it. */
int parcel_ensure_local(Worker *worker, const char *name, Fault *fault);

/* The same for a snapshot and the kit that runs its memory. */
int snapshot_ensure_local(Worker *worker, const char *id, Fault *fault);
