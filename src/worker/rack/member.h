/* member.h: the worker as one of a rack's. All of this does nothing on a node that stands alone. */
#pragma once

#include "worker/worker.h"

/* First of all: ends the VMs and removes the files that the rack no longer has on this node. */
int member_reconcile(Worker *worker);

/* After the node's row is written. */
int member_register(Worker *worker);

/* Starts the tasks that upload, tidy and drain. */
int member_start(Worker *worker);

/* When the rack has changed, or may have. It ends the worker if its node was fenced or the database replaced,
 * so that the next one reconciles. */
void member_review(Worker *worker);
