/* holds.h: the worker's part when the pool is low. space-hostd freezes ("holds") and releases VMs by itself,
 * so that no guest sees a write fail. The worker copies that into the database, where the API and the events
 * find it. */
#pragma once

#include "worker/operations/job.h"

int holds_start(Worker *worker);

/* For a sandbox whose row says that it is held: whether space-hostd has released it since. */
bool hold_is_released(const Worker *worker, const char *sandbox);

/* Puts such a sandbox's guest back in the state that its row names, and records the release. -ENOSPC if it is
 * held again. */
int hold_record_release(Job *job);
