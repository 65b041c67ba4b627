/* garbage.h: removes the captures, volumes and uploads that nothing needs any more. */
#pragma once

#include "worker/worker.h"

/* Looks at once, and again each time that worker->has_garbage is set. */
int garbage_start(Worker *worker);

void garbage_announce(Worker *worker);
