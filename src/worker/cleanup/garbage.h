/* garbage.h: removes the captures, base snapshots, volumes, uploaded blobs and imported images that
 * nothing needs any more. */
#pragma once

#include "worker/worker.h"

int garbage_start(Worker *worker);

/* Says that something may have become unused, in the pool or in a rack's object store. */
void garbage_announce(Worker *worker);
