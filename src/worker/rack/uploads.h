/* uploads.h: a rack's work in the background: it uploads what this node has saved, lands the volumes that
 * were moved here, and removes what the pool and the store hold for nobody. */
#pragma once

#include "worker/worker.h"

/* In pool_locks. Held while a machine or a volume is made from a snapshot, or one that has left is removed.
 */
#define ARRIVALS "arrivals"

int shipping_start(Worker *worker);

/* Uploads now. Fails with the first that could not be. */
int shipping_upload_all(Worker *worker, Fault *fault);
