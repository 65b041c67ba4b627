/* refill.h: keeps the right spare VMs: those of the warm pools, and prestarted VMMs for the snapshots that
 * were used last. They are made while the node has nothing better to do, and only in memory that no sandbox
 * needs. */
#pragma once

#include "worker/worker.h"

int refill_check_settings(void);
int refill_start(Worker *worker);

/* Both have the spares counted again. The first waits a moment, so that a create which has just taken a spare
 * can finish before its replacement starts. */
void refill_soon(Worker *worker);
void refill_now(Worker *worker);
