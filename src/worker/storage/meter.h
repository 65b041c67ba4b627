/* meter.h: measures what organizations hold in the pool. src/schema/storage.sql says what is charged. */
#pragma once

#include "worker/worker.h"

/* Starts the tasks that measure whatever has become due, and that look for organizations which crowd the
 * pool. */
int pool_meter_start(Worker *worker);

/* Measures a new snapshot now, so that its charge counts before its organization can make another. If that
 * fails, the charge stays due. */
void meter_snapshot(Worker *worker, const Uuid *snapshot);
