/* holds.h: the worker's part when the pool is low. space-hostd holds and releases VMs by itself (see
 * hostd/pool/holds.h). The worker copies that into the database, where the API and the events find it. */
#pragma once

#include "worker/operations/job.h"

int holds_start(Worker *worker);

/* Whether a row of sandboxes says that it is held, and space-hostd has let it go since. */
bool hold_has_ended(const Worker *worker, const json_t *sandbox);

/* Puts such a sandbox's guest back in the state that its row names, and records the release. */
int hold_record_end(Job *job);
