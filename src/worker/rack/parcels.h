/* parcels.h: putting directories of the pool into the rack's store, and getting them back. A name is one such
 * as snapshots/<id>. On a node that stands alone the pool has all there is, and providing does nothing. */
#pragma once

#include "lib/base/text.h"
#include "worker/worker.h"

#define SNAPSHOT_NAME(id) FORMAT("snapshots/%s", (id))

bool pool_has(const char *name);

/* Returns when the store has it, with all that it depends on. */
int parcel_store(Worker *worker, const char *name, Fault *fault);

/* Makes sure that the pool has it. -EBADMSG if the store's copy is damaged, and no node could replace it. */
int parcel_provide(Worker *worker, const char *name, Fault *fault);

/* The same for a snapshot and the kit that runs its memory. */
int snapshot_provide(Worker *worker, const char *id, Fault *fault);

/* Removes from the store what nothing needs any more. */
int parcels_purge(Worker *worker);
