/* refill.h: decides which spares there should be: those of the warm pools, and prestarted VMMs for the
 * snapshots that were used last. They are made while the node has nothing better to do, and only in memory
 * that no sandbox needs. */
#pragma once

#include "worker/worker.h"

int stock_check_settings(void);
int stock_start(Worker *worker);

/* Has the stock looked at: in a moment, which lets a create that has just taken a spare finish; or at once.
 */
void stock_review(Worker *worker);
void stock_continue(Worker *worker);
