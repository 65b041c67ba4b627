/* refill.h: keeps the right spare VMs: those of the warm pools, more for the snapshots that are in demand,
 * and prestarted VMMs for those that were used last. They are made while the node has nothing better to do,
 * and only in memory that no sandbox needs. */
#pragma once

#include "worker/worker.h"

int refill_check_settings(void);
int refill_start(Worker *worker);

/* Both have the spares counted again. The first waits a moment, so that a create which has just taken a spare
 * can finish before its replacement starts. */
void refill_soon(Worker *worker);
void refill_now(Worker *worker);

/* Counts a create from a template's snapshot towards its demand. is_warm says that it took a warm VM. */
void refill_note_create(Worker *worker, const Uuid *snapshot, bool is_warm);
