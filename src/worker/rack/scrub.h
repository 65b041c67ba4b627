/* scrub.h: reads the object store back, so that damage is found while a node may still be able to mend it.
 *
 * Each parcel is due once a week, and the nodes of a rack share that work. A damaged parcel is only marked
 * here, and upload.c mends it. The scrub also notices a backup whose object has been deleted, and frees what
 * that kept. */
#pragma once

#include "worker/worker.h"

int scrub_start(Worker *worker);

/* For when something may have become due. */
void scrub_trigger(void);
