/* wind_down.h: sees the suspension or the deletion of an organization through to its end, whatever becomes of
 * the request that began it. src/schema/organizations.sql does each round. */
#pragma once

#include "worker/worker.h"

int wind_down_start(Worker *worker);

/* For when an organization has been suspended or is to be deleted, or may have been. */
void wind_down_trigger(void);
