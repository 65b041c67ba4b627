/* member.h: the worker as a member of a rack. All of this does nothing on a node that stands alone. */
#pragma once

#include "worker/worker.h"

/* Comes before the node is registered. It ends the VMs and removes the files that the rack no longer has on
 * this node, as after a fence. */
int member_reconcile(Worker *worker);

/* Adds what the rack must know to the node's row, once that exists. */
int member_register(Worker *worker);

/* Starts the tasks that upload, do the upkeep, scrub and drain. */
int member_start(Worker *worker);

/* For when the rack has changed, or may have. If this node was fenced or the database was replaced, the
 * worker exits, so that the next one reconciles. */
void member_review(Worker *worker);
