/* meter.h: tells the database that this node is up, so that its sandboxes are not billed for a time when it
 * was not. src/schema/metering.sql does the sums. */
#pragma once

#include "worker/worker.h"

/* Comes after the node is registered. */
int meter_start(Worker *worker);
